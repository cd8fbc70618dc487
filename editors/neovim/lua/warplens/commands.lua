-- The subcommands of :Warplens.
local M = {}

local function complain(message)
  vim.notify('Warplens: ' .. message, vim.log.levels.WARN)
end

local function on_server(command)
  return function()
    local client = require('warplens.buffers').client(0)
    if not client then
      return complain('the server is not attached to this buffer; see :checkhealth warplens')
    end
    local target = { uri = vim.uri_from_bufnr(0), line = vim.fn.line('.') - 1 }
    client:exec_cmd({ title = command, command = command, arguments = { target } }, { bufnr = 0 })
  end
end

local function findings(options)
  return vim.tbl_filter(function(diagnostic)
    return diagnostic.source == 'warplens' and diagnostic.code
  end, vim.diagnostic.get(0, options))
end

local function explain(rule)
  rule = rule or (findings({ lnum = vim.fn.line('.') - 1 })[1] or {}).code
  if not rule then
    return complain('put the cursor on a finding, or name a rule')
  end
  local ok, text = require('warplens.program').output({ 'explain', rule })
  if not ok then
    return complain(text)
  end
  vim.lsp.util.open_floating_preview(vim.split(text, '\n'), 'markdown', { focus_id = 'warplens.explain' })
end

local subcommands = {
  ptx = on_server('warplens.showPtx'),
  sass = on_server('warplens.showSass'),
  diff = on_server('warplens.comparePtx'),
  instantiation = on_server('warplens.pickInstantiation'),
  reduce = on_server('warplens.reduce'),
  run = on_server('warplens.run'),
  ['run-cpu'] = on_server('warplens.runOnCpu'),
  sanitize = on_server('warplens.runWithSanitizer'),
  compare = on_server('warplens.compareGpuWithCpu'),
  report = on_server('warplens.showRunReport'),
  ['save-buffers'] = on_server('warplens.saveBuffers'),
  ['run-program'] = on_server('warplens.runProgram'),
  ['sanitize-program'] = on_server('warplens.runProgramWithSanitizer'),
  cancel = on_server('warplens.cancelRun'),
  debug = on_server('warplens.debug'),
  ['debug-in-program'] = on_server('warplens.debugInProgram'),
  ['debug-this'] = on_server('warplens.debugFinding'),
  fix = function()
    vim.lsp.buf.code_action({ context = { only = { 'source.fixAll.warplens' }, diagnostics = {} }, apply = true })
  end,
  explain = explain,
  doctor = function()
    vim.cmd.checkhealth('warplens')
  end,
}

local function names()
  return vim.fn.sort(vim.tbl_keys(subcommands))
end

---@param words string[]
function M.run(words)
  if #words == 0 then
    return vim.ui.select(names(), { prompt = 'Warplens' }, function(name)
      return name and subcommands[name]()
    end)
  end
  if not subcommands[words[1]] then
    return complain(('there is no subcommand %q; use one of %s'):format(words[1], table.concat(names(), ', ')))
  end
  subcommands[words[1]](words[2])
end

function M.complete(lead, line)
  local choices = {}
  if line:match('%sexplain%s+%S*$') then
    for _, finding in ipairs(findings()) do
      table.insert(choices, finding.code)
    end
  elseif line:match('Warp%a*%s+%S*$') then
    choices = names()
  end
  return vim.tbl_filter(function(choice)
    return vim.startswith(choice, lead)
  end, vim.fn.uniq(vim.fn.sort(choices)))
end

return M
