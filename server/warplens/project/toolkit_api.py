"""The API table of the user's own toolkit."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from warplens.project.files import read_text, stamp
from warplens.project.projects import cache_folder
from warplens.settings.installation import find_toolkit
from warplens_rules.model.api import HEADERS, Api, shipped_api
from warplens_rules.syntax.limits import Refusal


@cache
def toolkit_api(setting: str | None) -> Api:
    """The shipped table stands in when there is no toolkit, or its headers can't be read.

    Parsing takes about half a second, so the result is kept on disk until a header changes.
    """
    import hashlib
    from importlib.metadata import version

    toolkit = find_toolkit(setting)
    if toolkit is None:
        return shipped_api()
    paths = {name: str(toolkit.include / name) for name in HEADERS}
    identity = repr((version("warplens"), [(path, stamp(path)) for path in paths.values()]))
    kept = cache_folder() / "api" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    with suppress(OSError, ValueError):
        return Api(kept.read_text(encoding="utf-8"))

    from warplens_rules.model.api_headers import read_headers

    try:
        table = read_headers(lambda name: read_text(paths[name]))
    except (ValueError, Refusal):
        return shipped_api()
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(table, encoding="utf-8")
    return Api(table)
