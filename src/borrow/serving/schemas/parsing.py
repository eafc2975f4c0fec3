"""Reading a request into its schema, in one pydantic call.

FastAPI's own way visits each field in Python, which takes about as long as making a list.
"""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from borrow.errors import BorrowError, choices
from borrow.serving.schemas.requests import REPEATED, Schema

KEY_HEADER = "Idempotency-Key"
_LONGEST_PLACE = 100


class SchemaRoute(APIRoute):
    """For an endpoint that returns a `Response`. It may take a `Schema` as `params`, and a `key`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint)

        async def handle(request: Request) -> Response:
            given: dict[str, Any] = {"key": request.headers.get(KEY_HEADER)} if "key" in hints else {}
            if "params" in hints:
                given["params"] = await _read(hints["params"], request)
            response: Response = await self.endpoint(**given)
            return response

        return handle


async def _read(kind: type[Schema], request: Request) -> Schema:
    try:
        if request.method == "GET":
            return kind.model_validate(_query(request))
        if request.scope["query_string"]:
            raise BorrowError("a POST takes its fields in the body; move them out of the address")
        return kind.model_validate_json(await request.body(), strict=True)
    except ValidationError as errors:
        error = errors.errors(include_url=False, include_input=False)[0]
    place = ".".join(map(str, error["loc"]))[:_LONGEST_PLACE] or "the body"
    match error["type"]:
        case "json_invalid":
            raise HTTPException(400, f"the body is not JSON ({error['ctx']['error']})")
        case "value_error":
            raise BorrowError(str(error["ctx"]["error"]))
        case "extra_forbidden" if len(error["loc"]) == 1:
            raise BorrowError(f"there is no field {place!r}; {choices(place, kind.model_fields, most=20)}")
    raise BorrowError(f"{place!r} is wrong ({error['msg']}); see /docs for what it takes")


def _query(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        if name in REPEATED:
            fields.setdefault(name, []).append(value)
        elif name in fields:
            raise BorrowError(f"{name[:_LONGEST_PLACE]!r} is given twice; give it once")
        else:
            fields[name] = value
    return fields
