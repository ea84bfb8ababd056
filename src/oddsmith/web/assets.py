"""Styles and scripts. All come from installed packages, and those that are slow to make are made once."""

import gzip
import hashlib
import zlib
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from pathlib import Path

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oddsmith.atomic import replace_file

_TYPES = {"css": "text/css", "js": "text/javascript", "json": "application/json", "svg": "image/svg+xml"}
_STATIC = {each.name: each for each in resources.files(__package__).joinpath("static").iterdir()}


def asset(request: Request, folder: Path) -> Response:
    name = request.path_params["name"]
    packed = _vega(folder) if name == "vega.js" else _made(name)
    headers = {"ETag": f'"{hashlib.sha1(packed).hexdigest()}"', "Cache-Control": "private, no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    media_type = _TYPES[name.rpartition(".")[2]]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)
    return Response(gzip.decompress(packed), headers=headers, media_type=media_type)


@cache
def _made(name: str) -> bytes:
    if name in _STATIC:
        return gzip.compress(_STATIC[name].read_bytes(), mtime=0)
    from oddsmith.web import charts  # Altair takes a second to import

    if name == "theme.css":
        return gzip.compress(charts.theme().encode(), mtime=0)
    if name == "charts.json":
        return gzip.compress(msgspec.json.encode({each: charts.specification(each) for each in charts.CHARTS}), mtime=0)
    raise HTTPException(404)


@cache
def _vega(folder: Path) -> bytes:
    """Bundling starts a JavaScript engine, which a restart is spared."""
    path = folder / f"vega-{metadata.version('vl-convert-python')}.js.gz"
    with suppress(OSError, EOFError, zlib.error):
        if gzip.decompress(packed := path.read_bytes()):
            return packed
    with suppress(OSError):  # it is only a cache
        replace_file(path, _bundle())
    return _bundle()


@cache
def _bundle() -> bytes:
    import vl_convert

    return gzip.compress(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").encode(), mtime=0)
