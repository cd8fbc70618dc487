local M = {}

function M.check()
  local health = vim.health
  health.start('Editor')
  if vim.fn.has('nvim-0.11') == 0 then
    return health.error('Warplens needs Neovim 0.11 or later')
  end
  local program = require('warplens.program')
  local executable = program.command()[1]
  if vim.fn.executable(executable) == 0 then
    return health.error(("Can't find `%s`"):format(executable), program.REMEDY)
  end
  health.ok('Server: ' .. vim.fn.exepath(executable))

  if vim.lsp.is_enabled and not vim.lsp.is_enabled('warplens') then
    health.warn('The server is not enabled', "Add vim.lsp.enable('warplens') to your configuration.")
  elseif #vim.lsp.get_clients({ name = 'warplens' }) == 0 then
    health.info('The server starts when you open a CUDA file')
  else
    health.ok('The server is running')
  end
  local beside = vim.tbl_get(vim.lsp.config.warplens, 'settings', 'warplens', 'beside_clangd')
  if #vim.lsp.get_clients({ name = 'clangd' }) > 0 and not beside then
    health.info('clangd is running too. To drop what the two both offer, see :help warplens-clangd')
  end

  health.start('warplens doctor')
  local client = vim.lsp.get_clients({ name = 'warplens' })[1]
  local config = vim.lsp.config.warplens
  local chosen = (client or config).settings or {}
  local initial = config.init_options or {}
  local settings = vim.tbl_extend('force', initial.warplens or initial, chosen.warplens or {})
  local ok, text = program.output({ 'doctor', '--editor-settings', vim.json.encode(settings) })
  health[ok and 'info' or 'warn'](text)
end

return M
