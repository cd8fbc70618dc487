---@type vim.lsp.Config
return {
  cmd = { 'warplens', 'serve' },
  filetypes = { 'cuda', 'ptx', 'cudasass', 'c', 'cpp' },
  root_markers = { 'warplens.toml', '.git' },
  -- Plain C++ starts no server, but a running one needs its unsaved text: CUDA may include it.
  root_dir = function(buffer, start)
    local running = vim.lsp.get_clients({ name = 'warplens' })
    if #running > 0 or not require('warplens.buffers').is_plain(buffer) then
      start(vim.fs.root(buffer, vim.lsp.config.warplens.root_markers or {}))
    end
  end,
  get_language_id = function(_, filetype)
    return ({ cuda = 'cuda-cpp', cudasass = 'cuda-sass' })[filetype] or filetype
  end,
  -- The server finds each file's project itself, and a view must reach the server that wrote it.
  reuse_client = function(client, config)
    return client.name == config.name and not client:is_stopped()
  end,
  capabilities = {
    experimental = { warplensShowDiff = true, warplensDebug = true },
    workspace = { codeLens = { refreshSupport = true } },
  },
  on_exit = vim.schedule_wrap(function()
    require('warplens.views').mark_stale()
  end),
  handlers = require('warplens.handlers'),
}
