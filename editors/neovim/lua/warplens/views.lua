-- Files that the server writes, shown in a split beside the source.
local api = vim.api
local M = {}

local highlights = api.nvim_create_namespace('warplens.follow')
api.nvim_set_hl(0, 'WarplensFollow', { link = 'CursorLine', default = true })

local function reload(buffer)
  -- The server removes its files when it ends.
  if api.nvim_buf_is_loaded(buffer) and vim.uv.fs_stat(api.nvim_buf_get_name(buffer)) then
    vim.cmd.checktime(buffer)
  end
end

local function watch(buffer, path)
  local watcher = assert(vim.uv.new_fs_event())
  -- The folder is watched because the server replaces the file.
  watcher:start(vim.fs.dirname(path), {}, vim.schedule_wrap(function(_, name)
    if name == vim.fs.basename(path) then
      reload(buffer)
      M.follow_cursor()
    end
  end))
  api.nvim_create_autocmd('BufWipeout', {
    buffer = buffer,
    once = true,
    callback = function()
      watcher:close()
    end,
  })
end

local function visit_source()
  vim.lsp.buf.definition({ reuse_win = true })
end

local function load(path)
  local buffer = vim.fn.bufadd(path)
  if vim.b[buffer].warplens_view then
    reload(buffer)
    return buffer
  end
  vim.bo[buffer].swapfile = false
  vim.fn.bufload(buffer)
  -- A reproducer is there to be edited.
  if vim.endswith(path, '.cu') then
    reload(buffer)
    return buffer
  end
  vim.b[buffer].warplens_view = true
  vim.bo[buffer].autoread = true
  vim.bo[buffer].bufhidden = 'wipe'
  vim.bo[buffer].modifiable = false
  vim.keymap.set('n', 'q', '<Cmd>close<CR>', { buffer = buffer, desc = 'Close the view' })
  vim.keymap.set('n', '<CR>', visit_source, { buffer = buffer, desc = 'Go to the source line' })
  watch(buffer, path)
  return buffer
end

local function view_windows()
  return vim.tbl_filter(function(window)
    return vim.b[api.nvim_win_get_buf(window)].warplens_view
  end, api.nvim_tabpage_list_wins(0))
end

local function move_to(window, line)
  local last = api.nvim_buf_line_count(api.nvim_win_get_buf(window))
  local near_the_edge = line < vim.fn.line('w0', window) or line + 8 > vim.fn.line('w$', window)
  api.nvim_win_set_cursor(window, { math.min(line + 1, last), 0 })
  if near_the_edge then
    vim.fn.win_execute(window, 'normal! zz')
  end
end

---@param line? integer counted from 0
function M.show(path, line, take_focus)
  local buffer = load(path)
  local window = vim.fn.bufwinid(buffer)
  if window == -1 then
    window = view_windows()[1] or api.nvim_open_win(buffer, false, { split = 'right' })
    api.nvim_win_set_buf(window, buffer)
    vim.wo[window][0].wrap = vim.bo[buffer].filetype == 'markdown'
    vim.wo[window][0].number = false
  end
  if line then
    move_to(window, line)
  end
  if take_focus then
    api.nvim_set_current_win(window)
  end
  M.follow_cursor()
end

--- Opens a tab page, so that the source's windows stay out of diff mode.
function M.show_diff(before, after)
  local buffers = { load(before), load(after) }
  vim.cmd('tab sbuffer ' .. buffers[1])
  vim.cmd.diffthis()
  api.nvim_open_win(buffers[2], true, { split = 'right' })
  vim.cmd.diffthis()
  for _, buffer in ipairs(buffers) do
    vim.keymap.set('n', 'q', '<Cmd>tabclose<CR>', { buffer = buffer, desc = 'Close the comparison' })
  end
end

--- For when the server has ended, and no longer keeps its views up to date.
function M.mark_stale()
  local mark = '// Stale: the server that wrote this has ended'
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    local is_view = api.nvim_buf_is_loaded(buffer) and vim.b[buffer].warplens_view
    if is_view and api.nvim_buf_get_lines(buffer, 0, 1, false)[1] ~= mark then
      -- Neovim would else complain that the file is gone.
      vim.bo[buffer].buftype = 'nofile'
      vim.bo[buffer].modifiable = true
      api.nvim_buf_set_lines(buffer, 0, 0, false, { mark })
      vim.bo[buffer].modifiable = false
      for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
        api.nvim_win_set_cursor(window, { 1, 0 })
      end
    end
  end
end

local function highlight(views)
  for _, window in ipairs(view_windows()) do
    local buffer = api.nvim_win_get_buf(window)
    api.nvim_buf_clear_namespace(buffer, highlights, 0, -1)
    for _, view in ipairs(views) do
      if #view.lines > 0 and vim.uri_to_bufnr(view.uri) == buffer then
        for _, line in ipairs(view.lines) do
          api.nvim_buf_set_extmark(buffer, highlights, line, 0, { line_hl_group = 'WarplensFollow', strict = false })
        end
        move_to(window, view.lines[1])
      end
    end
  end
end

--- Highlights in the visible views what the source line at the cursor compiles to.
function M.follow_cursor()
  local client = require('warplens.buffers').client(0)
  if client and vim.g.warplens_follow_cursor ~= false and not vim.b.warplens_view and #view_windows() > 0 then
    local place = vim.lsp.util.make_position_params(0, client.offset_encoding)
    client:request('warplens/viewLines', place, function(_, views)
      highlight(views or {})
    end, 0)
  end
end

return M
