"""Mends the faults in pygls's handling of messages."""

from __future__ import annotations

from concurrent.futures import Future
from enum import Enum, EnumType
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol, default_converter


def tolerant_converter() -> Any:
    """The specification has unknown values of an enumeration kept, since a client may be newer than we."""

    def member(value: object, enumeration: type[Enum]) -> object:
        return next((known for known in enumeration if known.value == value), value)

    converter = default_converter()  # type: ignore[no-untyped-call]
    for kind in vars(types).values():
        if isinstance(kind, EnumType):
            converter.register_structure_hook(kind, member)
    return converter


class Protocol(LanguageServerProtocol):
    def handle_message(self, message: Any) -> None:
        """pygls drops a request that follows `shutdown`, where the specification asks for an error."""
        if self._shutdown and hasattr(message, "id") and hasattr(message, "method"):
            refusal = JsonRpcInvalidRequest("The server has shut down, and takes only `exit`.")
            self._send_response(message.id, error=refusal.to_response_error())
        else:
            super().handle_message(message)

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls drops a request with malformed parameters, and the client would wait for ever."""
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=error.to_response_error())
            raise

    def _check_handler_result(self, future: Future[Any]) -> None:
        """pygls would keep the future of every notification, 3 KB for each keystroke."""
        super()._check_handler_result(future)
        for key in [key for key, kept in self._request_futures.items() if kept is future]:
            del self._request_futures[key]
