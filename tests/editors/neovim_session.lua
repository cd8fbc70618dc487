-- Works on saxpy.cu as a user would. An error ends Neovim with status 1.
local api = vim.api
local messages = {}
vim.notify = function(message)
  table.insert(messages, message)
end

local function await(what, condition)
  local result
  local met = vim.wait(90000, function()
    result = condition()
    return result and true or false
  end, 20)
  assert(met, ('timed out waiting for %s; messages: %s'):format(what, vim.inspect(messages)))
  return result
end

local function holds(buffer, text)
  return table.concat(api.nvim_buf_get_lines(buffer, 0, -1, false), '\n'):find(text, 1, true)
end

local function go_to(text)
  assert(vim.fn.search('\\V' .. text, 'cw') > 0, text)
  api.nvim_exec_autocmds('CursorMoved', { buffer = 0 })
end

local function shown(filetype, text)
  return await(('a %s window with %q'):format(filetype, text), function()
    return vim.iter(api.nvim_tabpage_list_wins(0)):map(api.nvim_win_get_buf):find(function(buffer)
      return vim.bo[buffer].filetype == filetype and holds(buffer, text)
    end)
  end)
end

local function finding(rule)
  return vim.iter(vim.diagnostic.get(0)):find(function(diagnostic)
    return diagnostic.code == rule
  end)
end

local function idle()
  local client = vim.lsp.get_clients({ name = 'warplens' })[1]
  assert(client:request_sync('warplens/idle', vim.empty_dict(), 90000, 0))
end

local function decorations(buffer)
  return vim.inspect(api.nvim_buf_get_extmarks(buffer, -1, 0, -1, { details = true }))
end

vim.lsp.enable('warplens')
vim.cmd.edit('size.h')
local size = api.nvim_get_current_buf()
vim.wait(100)
assert(#vim.lsp.get_clients({ _uninitialized = true }) == 0, 'plain C++ starts no server')
vim.cmd.edit('saxpy.cu')
local source = api.nvim_get_current_buf()

local function await_lens(command)
  await('the lens of ' .. command, function()
    local lenses = vim.lsp.codelens.get(vim.lsp.codelens.enable and { bufnr = source } or source)
    return vim.inspect(lenses):find(command, 1, true)
  end)
end

local function fix(rule, result)
  local found = await('the finding of ' .. rule, function()
    return finding(rule)
  end)
  api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action)
      return action.kind == 'quickfix' and action.isPreferred and action.diagnostics[1].code == rule
    end,
  })
  await('the fix of ' .. rule, function()
    return holds(0, result) and not finding(rule)
  end)
end

-- Findings, and their fixes.
await('a rule to explain', function()
  return vim.deep_equal(vim.fn.getcompletion('Warplens explain unchecked-l', 'cmdline'), { 'unchecked-launch' })
end)
fix('unchecked-launch', 'cudaPeekAtLastError()')
vim.cmd.edit('stripes.cu')
fix('hardcoded-block-size', 'blockIdx.x * blockDim.x')
fix('signed-index', 'unsigned i =')
vim.cmd.bwipeout({ bang = true })
api.nvim_set_current_buf(source)

-- Lenses, hints and the status.
idle()
await_lens('warplens.run')
await('the hint at the launch', function()
  return vim.inspect(vim.lsp.inlay_hint.get({ bufnr = source })):find('1,048,576 threads', 1, true)
end)
assert(require('warplens').status():find('sm_80'))

-- The PTX of a line.
go_to('+ y[i];')
vim.lsp.buf.hover()
local hover = await('the hover', function()
  return vim.b[source].lsp_floating_preview
end)
assert(holds(api.nvim_win_get_buf(hover), 'fma.rn.f32'))
api.nvim_win_close(hover, true)

-- The view opens beside the source, follows the cursor and the edits, and leads back.
assert(vim.list_contains(vim.fn.getcompletion('Warplens p', 'cmdline'), 'ptx'))
vim.cmd('Warplens ptx')
local view = shown('ptx', 'fma.rn.f32')
assert(api.nvim_get_current_buf() == source and #api.nvim_list_wins() == 2)
await('the highlight', function()
  return decorations(view):find('WarplensFollow')
end)
vim.cmd([[substitute/a \* x/a \/ x/]])
shown('ptx', 'div.rn.f32')
go_to('int i =')
vim.cmd.wincmd('l')
go_to('div.rn.f32')
await('the server in the view', function()
  return #vim.lsp.get_clients({ bufnr = view }) == 1
end)
vim.cmd.normal(vim.keycode('<CR>'))
await('the jump to the source', function()
  return api.nvim_get_current_buf() == source and api.nvim_get_current_line():find('y[i] =', 1, true)
end)

vim.cmd('Warplens sass')
shown('cudasass', 'EXIT')
assert(#api.nvim_list_wins() == 2)

vim.cmd('Warplens diff')
shown('ptx', 'fma.rn.f32')
assert(vim.wo.diff and holds(0, 'div.rn.f32'))
vim.cmd.normal('q')
assert(api.nvim_get_current_buf() == source)

-- A run, and its report.
vim.cmd([[%substitute/a \/ x/a * x/]])
go_to('y[i] =')
messages = {}
vim.cmd('Warplens run')
await('the result', function()
  return table.concat(messages):find('saxpy.*CPU')
end)
await_lens('warplens.showRunReport')
vim.cmd('Warplens report')
shown('markdown', '1999')
assert(#vim.lsp.get_clients() == 1)

-- A kernel in a .h file follows unsaved edits to a plain header, and moves on disk.
vim.cmd.edit('stage.h')
local stage = api.nvim_get_current_buf()
api.nvim_buf_set_lines(size, 0, 1, false, { '#define TILE 32' })
local function overrun()
  return finding('out-of-bounds')
end
await('the overrun', overrun)
assert(not vim.lsp.inlay_hint.is_enabled({ bufnr = size }))
assert(os.rename('launch.cu', '.launch'))
await('the overrun to go', function()
  return not overrun()
end)
assert(os.rename('.launch', 'moved.cu'))
await('the overrun to come back', overrun)

-- A view outlives its server with a mark, and the check of the set-up sees the editor's settings.
vim.lsp.get_clients()[1]:stop()
shown('markdown', 'Stale: the server')
vim.lsp.config('warplens', { settings = { warplens = { arch = 'sm_90' } } })
vim.cmd.edit('moved.cu')
await('a new server', function()
  return require('warplens').status(stage):find('sm_90')
end)

vim.cmd.help('warplens-clangd')
vim.cmd('checkhealth warplens')
shown('checkhealth', 'NVRTC')
assert(holds(0, 'The server is running') and holds(0, 'sm_90 (setting)'))

print('all steps passed')
