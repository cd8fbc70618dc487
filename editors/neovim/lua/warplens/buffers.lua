-- What a buffer gains when the server attaches to it.
local M = {}

---@return vim.lsp.Client?
function M.client(buffer)
  return vim.lsp.get_clients({ name = 'warplens', bufnr = buffer })[1]
end

--- For Neovim 0.11, whose own refresh does nothing while an earlier one is under way.
function M.request_lenses(buffer)
  local client = M.client(buffer)
  if client then
    local params = { textDocument = vim.lsp.util.make_text_document_params(buffer) }
    client:request('textDocument/codeLens', params, vim.lsp.codelens.on_codelens, buffer)
  end
end

local function is_host_code(buffer)
  return vim.list_contains({ 'c', 'cpp' }, vim.bo[buffer].filetype)
end

--- Whether it is C or C++ with no CUDA in it.
function M.is_plain(buffer)
  local cuda = [[\C__global__\|__device__\|<<<\|\<cuda\u]]
  return is_host_code(buffer) and vim.fn.match(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), cuda) < 0
end

--- Gives the server the C and C++ that was open before it started.
---@param client vim.lsp.Client
function M.attach_earlier(client)
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    local is_file = vim.api.nvim_buf_is_loaded(buffer) and vim.bo[buffer].buftype == ''
    local is_wanted = vim.list_contains(client.config.filetypes or {}, vim.bo[buffer].filetype)
    if is_file and is_wanted and is_host_code(buffer) and not vim.lsp.buf_is_attached(buffer, client.id) then
      vim.lsp.buf_attach_client(buffer, client.id)
    end
  end
end

function M.attach(buffer)
  if M.is_plain(buffer) or vim.list_contains({ 'ptx', 'cudasass' }, vim.bo[buffer].filetype) then
    return
  end
  local group = vim.api.nvim_create_augroup('warplens.buffer.' .. buffer, {})
  local function on(events, callback)
    vim.api.nvim_create_autocmd(events, { group = group, buffer = buffer, callback = callback })
  end

  on('CursorMoved', require('warplens.views').follow_cursor)
  vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  if vim.lsp.codelens.enable then
    vim.lsp.codelens.enable(true, { bufnr = buffer })
  else
    M.request_lenses(buffer)
    on({ 'TextChanged', 'InsertLeave' }, function()
      M.request_lenses(buffer)
    end)
  end
end

return M
