"""A scripted editor that talks to a real `warplens serve` over the wire."""

import asyncio
import sys
from collections import defaultdict
from pathlib import Path

from lsprotocol import types
from pygls.protocol import default_converter
from pygls.uris import to_fs_path
from pytest_lsp import LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

from warplens_rules.syntax.lines import LineIndex


def capabilities(profile, encoding, markdown, experimental):
    """An editor's own capabilities, plus those that its later versions gained."""
    offered = client_capabilities(profile)
    offered.general = types.GeneralClientCapabilities(position_encodings=[encoding])
    offered.window.show_document = types.ShowDocumentClientCapabilities(support=True)
    offered.workspace.code_lens = types.CodeLensWorkspaceClientCapabilities(refresh_support=True)
    offered.workspace.inlay_hint = types.InlayHintWorkspaceClientCapabilities(refresh_support=True)
    offered.experimental = experimental
    if not markdown:
        offered.text_document.hover.content_format = [types.MarkupKind.PlainText]
    return offered


class Editor:
    """Files are named relative to `root`. A place is a piece of the file's text, and means its start."""

    def __init__(self, root, encoding):
        self.root = Path(root)
        self.encoding = encoding
        self.texts = {}
        self.versions = {}
        self.pushes = defaultdict(list)
        self.statuses = []
        self.diffs = []
        self.refreshes = 0
        self.log = ""
        self._pushed = asyncio.Event()
        self.client = LanguageClient(converter_factory=default_converter)
        handlers = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda params: self._on_push(params),
            types.WORKSPACE_CODE_LENS_REFRESH: lambda *_: self._on_refresh(),
            types.WORKSPACE_INLAY_HINT_REFRESH: lambda *_: None,
            "warplens/showDiff": lambda params: self.diffs.append(params),
            "warplens/status": lambda params: self.statuses.append(params),
        }
        register_lsp_features(self.client, DEFAULT_CLIENT_FEATURES | handlers)

    @classmethod
    async def start(
        cls,
        root,
        *,
        profile="visual-studio-code",
        encoding="utf-16",
        settings=None,
        name=None,
        markdown=True,
        rootless=False,
        experimental=None,
        **process,
    ):
        editor = cls(root, encoding)
        editor.client.set_configuration(settings or {}, section="warplens")
        await editor.client.start_io(sys.executable, "-m", "warplens", "serve", **process)
        editor.client._stderr_forwarder.cancel()
        editor._logging = asyncio.create_task(editor._read_log())
        editor.initialized = await editor.client.initialize_session(
            types.InitializeParams(
                capabilities=capabilities(profile, encoding, markdown, experimental),
                root_uri=None if rootless else editor.root.as_uri(),
                client_info=types.ClientInfo(name=name or profile),
            )
        )
        return editor

    @property
    def process(self):
        return self.client._server

    async def stop(self):
        if self.process.returncode is None:
            await self.client.shutdown_session()
        await self.client.stop()
        self._logging.cancel()

    async def _read_log(self):
        while chunk := await self.process.stderr.read(65536):
            self.log += chunk.decode(errors="replace")
            sys.stderr.write(chunk.decode(errors="replace"))

    def _on_push(self, params):
        self.pushes[params.uri].append(params)
        self._pushed.set()

    def _on_refresh(self):
        self.refreshes += 1

    def uri(self, name):
        return (self.root / name).as_uri()

    def identifier(self, name):
        return types.TextDocumentIdentifier(uri=self.uri(name))

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())

    def open(self, name, text=None, language="cuda-cpp"):
        """Writes the file first when `text` is given."""
        if text is not None:
            self.write(name, text)
        self.open_unsaved(name, (self.root / name).read_bytes().decode("utf-8-sig", "replace"), language)

    def open_unsaved(self, name, text, language):
        self.texts[name] = text
        self.versions[name] = self.versions.get(name, 0) + 1
        item = types.TextDocumentItem(
            uri=self.uri(name), language_id=language, version=self.versions[name], text=self.texts[name]
        )
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(text_document=item))

    def change(self, name, text):
        self.texts[name] = text
        self.versions[name] += 1
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                text_document=types.VersionedTextDocumentIdentifier(
                    uri=self.uri(name), version=self.versions[name]
                ),
                content_changes=[types.TextDocumentContentChangeWholeDocument(text=text)],
            )
        )

    def replace(self, name, old, new):
        assert old in self.texts[name]
        self.change(name, self.texts[name].replace(old, new, 1))

    def save(self, name):
        self.write(name, self.texts[name])
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.identifier(name)))

    def close(self, name):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier(name)))

    def add_folder(self, name):
        event = types.WorkspaceFoldersChangeEvent([types.WorkspaceFolder(self.uri(name), name)], removed=[])
        self.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))

    def configure(self, settings):
        self.client.set_configuration(settings, section="warplens")
        self.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(settings=None))

    async def idle(self):
        await self.client.protocol.send_request_async("warplens/idle", {})

    async def diagnostics(self, name, rule=None):
        """What is shown once the server is idle."""
        await self.idle()
        shown = self.pushes[self.uri(name)][-1].diagnostics
        return [diagnostic for diagnostic in shown if rule in (None, diagnostic.code)]

    async def first_push(self, name):
        """The first diagnostics for the file's current version."""
        while True:
            for push in self.pushes[self.uri(name)]:
                if push.version == self.versions[name]:
                    return push.diagnostics
            await self.next_push()

    async def next_push(self):
        self._pushed.clear()
        await self._pushed.wait()

    def position(self, name, place):
        text = self.texts[name]
        line, character = LineIndex(text).position(text.index(place), self.encoding)
        return types.Position(line=line, character=character)

    def offset(self, name, position):
        return LineIndex(self.texts[name]).offset(position.line, position.character, self.encoding)

    def text_at(self, name, where):
        return self.texts[name][self.offset(name, where.start) : self.offset(name, where.end)]

    async def hover(self, name, place):
        params = types.HoverParams(text_document=self.identifier(name), position=self.position(name, place))
        answer = await self.client.text_document_hover_async(params)
        return answer.contents.value if answer else ""

    async def definition(self, name, place):
        position = self.position(name, place)
        params = types.DefinitionParams(text_document=self.identifier(name), position=position)
        return await self.client.text_document_definition_async(params) or []

    async def lenses(self, name):
        return await self.client.text_document_code_lens_async(types.CodeLensParams(self.identifier(name)))

    async def hints(self, name):
        end = types.Position(line=self.texts[name].count("\n") + 1, character=0)
        whole = types.Range(start=types.Position(line=0, character=0), end=end)
        params = types.InlayHintParams(text_document=self.identifier(name), range=whole)
        return await self.client.text_document_inlay_hint_async(params)

    async def actions(self, name, place, only=None):
        position = self.position(name, place)
        params = types.CodeActionParams(
            text_document=self.identifier(name),
            range=types.Range(start=position, end=position),
            context=types.CodeActionContext(diagnostics=[], only=only),
        )
        return await self.client.text_document_code_action_async(params)

    async def action(self, name, place, title):
        """The first action whose title holds `title`, in any case."""
        actions = await self.actions(name, place)
        fitting = [action for action in actions if title.lower() in action.title.lower()]
        assert fitting, f"no {title!r} among {[action.title for action in actions]}"
        return fitting[0]

    async def apply(self, name, action):
        """Applies a code action's edits, or runs the command of an action or a lens and waits for idle."""
        command = action if isinstance(action, types.Command) else action.command
        if command:
            params = types.ExecuteCommandParams(command.command, command.arguments)
            await self.client.workspace_execute_command_async(params)
            await self.idle()
            return
        text = self.texts[name]
        if action.edit.document_changes:
            [change] = action.edit.document_changes
            assert change.text_document.version == self.versions[name]
            changes = change.edits
        else:
            changes = action.edit.changes[self.uri(name)]
        edits = sorted(changes, key=lambda edit: self.offset(name, edit.range.start))
        for edit in reversed(edits):
            start, end = self.offset(name, edit.range.start), self.offset(name, edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        self.change(name, text)

    async def command(self, command, name, place=None, **options):
        """Starts a command; `idle` waits for its end."""
        line = {"line": self.position(name, place).line} if place else {}
        params = types.ExecuteCommandParams(command, [{"uri": self.uri(name), **line, **options}])
        await self.client.workspace_execute_command_async(params)

    @property
    def messages(self):
        return [shown.message for shown in self.client.messages]

    @property
    def views(self):
        """The paths that the server asked to have opened."""
        return [Path(to_fs_path(shown.uri)) for shown in self.client.shown_documents]
