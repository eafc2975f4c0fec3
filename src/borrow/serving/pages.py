"""The page at `/` and the API's docs. They hold no data, and load nothing from another host."""

from importlib.resources import files

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_PAGE_POLICY = f"{_POLICY}; style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
_SWAGGER_POLICY = f"{_POLICY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def page_routes() -> list[Route]:
    own = ("page.css", "page.js", "docs.js", "icon.svg")
    swagger = ("swagger-ui.css", "swagger-ui-bundle.js")
    return [
        _file("/", "borrow.serving", "index.html"),
        _file("/docs", "borrow.serving", "docs.html", _SWAGGER_POLICY),
        *(_file(f"/static/{name}", "borrow.serving", name) for name in own),
        *(_file(f"/static/{name}", "fastapi_offline", name) for name in swagger),
    ]


def _file(path: str, package: str, name: str, policy: str = _PAGE_POLICY) -> Route:
    file, kind = str(files(package) / "static" / name), _TYPES[name.rpartition(".")[2]]

    async def send(request: Request) -> Response:
        return FileResponse(file, headers={"Content-Security-Policy": policy}, media_type=kind)

    return Route(path, send, include_in_schema=False)
