-- What the server asks of the editor.
local M = {}

M['window/showDocument'] = function(_, params)
  local line = params.selection and params.selection.start.line
  require('warplens.views').show(vim.uri_to_fname(params.uri), line, params.takeFocus)
  return { success = true }
end

M['warplens/showDiff'] = function(_, params)
  require('warplens.views').show_diff(vim.uri_to_fname(params.before), vim.uri_to_fname(params.after))
end

M['warplens/debug'] = function(_, params)
  require('warplens.debugging').start(params)
end

M['window/showMessage'] = function(_, params)
  local level = params.type <= vim.lsp.protocol.MessageType.Warning and 'WARN' or 'INFO'
  vim.notify(params.message, vim.log.levels[level], { title = 'Warplens' })
end

M['warplens/status'] = function(_, params)
  local buffer = vim.uri_to_bufnr(params.uri)
  for key, value in pairs(params) do
    params[key] = value ~= vim.NIL and value or nil
  end
  vim.b[buffer].warplens_status = params
  vim.cmd.redrawstatus()
end

M['workspace/codeLens/refresh'] = function(err, params, context)
  local client = vim.lsp.get_client_by_id(context.client_id)
  local own_handler = vim.lsp.handlers['workspace/codeLens/refresh']
  for buffer in pairs(client and client.attached_buffers or {}) do
    if own_handler then
      -- Neovim 0.12 drops a refresh while it holds the timer of an edit, even one that has long fired.
      pcall(function()
        require('vim.lsp._capability').all.codelens.active[buffer]:reset_timer()
      end)
    else
      require('warplens.buffers').request_lenses(buffer)
    end
  end
  return own_handler and own_handler(err, params, context) or vim.NIL
end

return M
