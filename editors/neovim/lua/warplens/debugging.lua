-- The adapter and a configuration for nvim-dap.
local M = {}

local function adapter(start)
  local command = require('warplens.program').command()
  start({
    type = 'executable',
    id = 'warplens',
    command = table.remove(command, 1),
    args = vim.list_extend(command, { 'debug' }),
    -- Opening a finding analyses the file first.
    options = { initialize_timeout_sec = 60 },
  })
end

local at_cursor = {
  type = 'warplens',
  request = 'launch',
  name = 'Warplens: kernel at the cursor',
  program = '${file}',
  stopOnEntry = 'auto',
  line = function()
    return vim.fn.line('.')
  end,
  settings = function()
    local chosen = (vim.lsp.config.warplens.settings or {}).warplens
    return chosen and next(chosen) and chosen or nil
  end,
}

--- Leaves alone what the user has set up. Gives nvim-dap, if it is installed.
function M.register()
  local found, dap = pcall(require, 'dap')
  if found and not dap.adapters.warplens then
    dap.adapters.warplens = adapter
    dap.providers.configs.warplens = function(buffer)
      return vim.bo[buffer].filetype == 'cuda' and { at_cursor } or {}
    end
  end
  return found and dap or nil
end

---@param launch table what the server has chosen
function M.start(launch)
  local dap = M.register()
  if not dap then
    return vim.notify('Warplens: debugging needs the plugin nvim-dap', vim.log.levels.WARN)
  end
  dap.run(launch)
end

return M
