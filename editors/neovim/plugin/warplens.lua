if vim.g.loaded_warplens then
  return
end
vim.g.loaded_warplens = true

-- Anywhere else, .sass is a style sheet.
vim.filetype.add({ pattern = { ['.*/warplens%-views%-[^/]+/.*%.sass'] = 'cudasass' } })

vim.api.nvim_create_user_command('Warplens', function(call)
  require('warplens.commands').run(call.fargs)
end, {
  nargs = '*',
  desc = 'Show the PTX of the kernel at the cursor, run it, and more',
  complete = function(lead, line)
    return require('warplens.commands').complete(lead, line)
  end,
})

vim.api.nvim_create_autocmd('FileType', {
  group = vim.api.nvim_create_augroup('warplens.debugging', {}),
  pattern = 'cuda',
  callback = function()
    require('warplens.debugging').register()
  end,
})

local served = {}

-- Not on_attach, which a user's own configuration would replace.
vim.api.nvim_create_autocmd('LspAttach', {
  group = vim.api.nvim_create_augroup('warplens', {}),
  callback = function(event)
    local client = vim.lsp.get_client_by_id(event.data.client_id)
    if client and client.name == 'warplens' then
      require('warplens.buffers').attach(event.buf)
      if not served[client.id] then
        served[client.id] = true
        require('warplens.buffers').attach_earlier(client)
      end
    end
  end,
})
