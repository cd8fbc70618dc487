-- Debugs halves.cu with nvim-dap, as a user would. An error ends Neovim with status 1.
local messages = {}
vim.notify = function(message)
  table.insert(messages, message)
end

local function await(what, condition)
  assert(vim.wait(90000, condition, 20), ('timed out waiting for %s: %s'):format(what, vim.inspect(messages)))
end

vim.lsp.enable('warplens')
vim.cmd.edit('halves.cu')
local dap, repl = require('dap'), require('dap.repl')

local function stopped(line, thread)
  await(('%s on line %d'):format(thread, line), function()
    local session = dap.session()
    local frame = session and session.stopped_thread_id and session.current_frame
    return frame and frame.line == line and session.threads[session.stopped_thread_id].name == thread or false
  end)
end

local function says(command, text)
  repl.execute(command)
  await(text, function()
    local lines = vim.api.nvim_buf_get_lines(vim.fn.bufnr('dap-repl'), 0, -1, false)
    return table.concat(lines, '\n'):find(text, 1, true) ~= nil
  end)
end

vim.fn.cursor(6, 1)
dap.set_breakpoint('threadIdx.x == 5 && blockIdx.x == 1')
dap.continue()
stopped(6, 'thread (5,0,0) of block (1,0,0)')
assert(vim.fn.line('.') == 6)
says('i * 1000', '37000')
dap.step_over()
stopped(7, 'thread (5,0,0) of block (1,0,0)')
says('who tile[3]', 'thread (3,0,0) of block (1,0,0), on line 6')
dap.step_back()
stopped(6, 'thread (5,0,0) of block (1,0,0)')
repl.execute('thread 9 block 0')
stopped(6, 'thread (9,0,0) of block (0,0,0)')
dap.terminate()
await('the end', function()
  return dap.session() == nil
end)

await('the finding', function()
  return #vim.diagnostic.get(0, { lnum = 8 }) > 0
end)
vim.fn.cursor(9, 1)
vim.cmd('Warplens debug-this')
stopped(9, 'thread (31,0,0) of block (1,0,0)')
dap.continue()
await('the end', function()
  return dap.session() == nil
end)
print('all steps passed')
