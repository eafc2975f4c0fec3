"""The ASGI application: the endpoints, behind the guard and the metrics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp

from borrow.errors import BorrowError
from borrow.serving.answers import Refusal
from borrow.serving.current import Current, NotSavedError
from borrow.serving.endpoints import Endpoints
from borrow.serving.guard import Guard, refusal
from borrow.serving.metrics import Measured, Metrics
from borrow.serving.pages import page_routes
from borrow.serving.routes import QuestionRoute
from borrow.serving.service import Service


def create_app(service: Service) -> ASGIApp:
    """Load the model and warm it. The application follows the file for as long as its lifespan lasts."""
    metrics = Metrics()
    current = Current(service, metrics)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with current.following():
            yield

    app = FastAPI(
        title="borrow",
        version=version("borrow"),
        summary="Lists, similar items and predicted ratings from one model file.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Refusal, "description": "One line: the cause, then the fix."}},
        exception_handlers={BorrowError: _refused},
        generate_unique_id_function=lambda route: route.name,
        # Requests name users, so none is exported, whatever the environment says.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.router.route_class = QuestionRoute
    Endpoints(current, metrics, service.allow_updates).add_to(app)
    pages = page_routes()
    app.router.routes.extend(pages)
    schema = app.openapi()
    _drop_nulls_from_addresses(schema)
    if service.token is not None:
        _require_token(schema)
    public = frozenset({"/health", "/openapi.json", *(page.path for page in pages)})
    return Measured(Guard(app, service.token, public), metrics, frozenset(schema["paths"]))


def _drop_nulls_from_addresses(schema: dict[str, Any]) -> None:
    """An address can leave a field out, but cannot spell null."""
    for path in schema["paths"].values():
        for parameter in path.get("get", {}).get("parameters", ()):
            if {"type": "null"} in parameter["schema"].get("anyOf", ()):
                parameter["schema"] = parameter["schema"]["anyOf"][0]


def _require_token(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    schema["paths"]["/health"]["get"]["security"] = []


async def _refused(request: Request, error: BorrowError) -> Response:
    return refusal(409 if isinstance(error, NotSavedError) else 422, str(error))
