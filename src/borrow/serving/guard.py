"""What a request must pass before any of it is parsed: who sent it, and how large and slow it is."""

import asyncio
import ipaddress
import json
import math
import os
import secrets
import sys
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from borrow.serving import limits

_PRIVATE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_TOO_LARGE = f"the body is over {limits.BODY_BYTES:,} bytes; send less at a time"


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, as it may quote text that is not valid Unicode.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


class BoundedRequests(HttpToolsProtocol):
    """Uvicorn would gather headers and wait for a request for ever, even from a caller who has no token."""

    _head_bytes = 0
    _timer: asyncio.TimerHandle | None = None
    """Runs while a request is yet to arrive in full."""
    _since = math.inf
    """Since when the connection has waited for its caller. Infinite while a request is being answered."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Near the limit on open files, the longest idle connection makes room, or nobody could connect.
        if sys.platform != "win32" and len(self.connections) > 0.8 * os.sysconf("SC_OPEN_MAX") > 0:
            peers = (each for each in self.connections if isinstance(each, BoundedRequests))
            if (idlest := min(peers, key=lambda each: each._since))._since < math.inf:
                idlest._drop()
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._start_timer()
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._since = self.loop.time()
        super().on_response_complete()

    def _start_timer(self) -> None:
        if self._timer is None:
            self._timer = self.loop.call_later(limits.SECONDS_TO_SEND, self._drop)
            self._since = self.loop.time()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._since = None, math.inf

    def _drop(self) -> None:
        self._stop_timer()
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._start_timer()  # blank lines begin no request, yet stop Uvicorn's timer of idle connections
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the address and headers are over {limits.HEAD_BYTES:,} bytes; use POST")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)


class Guard:
    """With a token, every path that is not `public` needs it. Without one, the caller must be local."""

    def __init__(self, app: ASGIApp, token: str | None, public: frozenset[str]) -> None:
        self._app = app
        self._token = None if token is None else token.encode()
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def privately(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_PRIVATE]
            await send(message)

        headers = dict(scope["headers"])
        if refused := self._unauthorised(scope, headers):
            return await refused(scope, receive, privately)
        if scope["method"] != "POST":
            return await self._app(scope, receive, privately)
        body = await _body(headers, receive)
        if isinstance(body, bytes):
            return await self._app(scope, _replaying(body, receive), privately)
        if body is not None:
            await body(scope, receive, privately)
        return None

    def _unauthorised(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        if self._token is None:
            # Any site can point a name of its own at 127.0.0.1, and then read the answers in a browser here.
            if _is_local(headers.get(b"host", b"")):
                return None
            return refusal(403, "without a token this server answers only as localhost; start it with one")
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scope["path"] in self._public or (
            scheme.lower() == b"bearer" and secrets.compare_digest(given.strip(), self._token)
        ):
            return None
        detail = "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`"
        return refusal(401, detail, {"WWW-Authenticate": "Bearer"})


@lru_cache(16)
def _is_local(host: bytes) -> bool:
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


async def _body(headers: dict[bytes, bytes], receive: Receive) -> bytes | Response | None:
    """The whole body, or a refusal, or `None` if the caller left."""
    if int(headers.get(b"content-length", 0)) > limits.BODY_BYTES:
        return refusal(413, _TOO_LARGE)
    # Another site's page can post the other types without the browser asking first.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        return refusal(415, "the body must be JSON; send the header `Content-Type: application/json`")
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > limits.BODY_BYTES:
            return refusal(413, _TOO_LARGE)
        if not message.get("more_body"):
            return bytes(body)
    return None


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again
