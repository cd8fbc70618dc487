"""The parameters of the call, or of the `<<< >>>`, that is being typed."""

from __future__ import annotations

from lsprotocol import types

from warplens.lsp.language.comments import BUFFERS, comment_before
from warplens.lsp.language.cursor import open_calls, parameter_places
from warplens.lsp.language.help import Help
from warplens.lsp.language.index import helps_for, scan_of
from warplens.lsp.server import Server
from warplens_rules.syntax.lines import LineIndex

_SHAPE = {
    "dim3 grid": "How many blocks. Round up to cover n elements: (n + block - 1) / block.",
    "dim3 block": "Threads in each block: at most 1024 in all, and best a multiple of 32.",
    "size_t sharedBytes = 0": "Bytes, not elements, of `extern __shared__` memory for each block.",
    "cudaStream_t stream = 0": "The stream that the launch is queued in.",
}


def register(server: Server) -> None:
    options = types.SignatureHelpOptions(trigger_characters=["(", ",", "<"], retrigger_characters=[")", ">"])

    @server.feature(types.TEXT_DOCUMENT_SIGNATURE_HELP, options)
    async def signature_help(params: types.SignatureHelpParams) -> types.SignatureHelp | None:
        document = server.documents.get(params.text_document.uri)
        if document is None or (scan := scan_of(document)) is None:
            return None
        offset = document.offset(params.position)
        comment = comment_before(document, scan, offset)
        for call in open_calls(scan.code, offset) if comment is None else open_calls(comment, len(comment)):
            if call.part == "shape":
                return _answer([_shape_signature()], call.argument)
            if comment is not None:
                helps = [buffer for buffer in BUFFERS if buffer.name == call.callee.text]
            elif document.project.settings.beside_clangd:
                return None
            else:
                helps = await helps_for(server, document, call.callee, chosen=False)
            if signatures := [
                signature for each in helps if (signature := _signature(each, document.encoding))
            ]:
                return _answer(signatures, call.argument)
        return None


def _shape_signature() -> types.SignatureInformation:
    parameters = [
        types.ParameterInformation(label=label, documentation=text) for label, text in _SHAPE.items()
    ]
    return types.SignatureInformation(label=f"<<<{', '.join(_SHAPE)}>>>", parameters=parameters)


def _signature(about: Help, encoding: str) -> types.SignatureInformation | None:
    label = about.declaration
    if (places := parameter_places(label, about.name)) is None:
        return None
    if label.startswith("#define"):
        label = label[: label.find(")") + 1]

    def column(offset: int) -> int:
        return LineIndex(label).position(offset, encoding)[1]

    parameters = [types.ParameterInformation(label=(column(start), column(end))) for start, end in places]
    return types.SignatureInformation(label=label, documentation=about.summary or None, parameters=parameters)


def _answer(signatures: list[types.SignatureInformation], index: int) -> types.SignatureHelp:
    # Left unset it is sent as null, which VS Code reads as "no parameter is active".
    for signature in signatures:
        signature.active_parameter = index
    long_enough = (number for number, each in enumerate(signatures) if len(each.parameters or ()) > index)
    return types.SignatureHelp(
        signatures=signatures, active_signature=next(long_enough, 0), active_parameter=index
    )
