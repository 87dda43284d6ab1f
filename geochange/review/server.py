"""The page's server. It listens on loopback, and answers only this machine's own pages that know its token."""

from __future__ import annotations

import json
import re
import secrets
import socketserver
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
from pydantic import TypeAdapter, ValidationError, validate_call
from xstatic.pkg import leaflet

from geochange.config.secrets import redact
from geochange.errors import GeochangeError, OutputError
from geochange.review.painting import encoded
from geochange.review.session import Session
from geochange.workflow.faults import explained

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# A tunnel may come out on any port. A foreign name that resolves to loopback is how other sites would get in.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_MOST_BYTES = 1 << 20
_ARGUMENTS = TypeAdapter(dict[str, Any])
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Reply = tuple[HTTPStatus, bytes, str]


class Server(socketserver.ThreadingTCPServer):
    """It holds its port from the start, and answers once it is given a session."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OutputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        self.token = secrets.token_urlsafe(24)
        self.address = f"http://127.0.0.1:{self.server_address[1]}/{self.token}/"
        files = [*_PAGE.iterdir(), *(Path(leaflet.BASE_DIR, f"leaflet.{kind}") for kind in ("js", "css"))]
        self.files = {path.name: path for path in files if path.suffix in _TYPES} | {"": _PAGE / "index.html"}
        self.actions: dict[tuple[str, str], Callable[..., Any]] = {}

    def offer(self, session: Session) -> None:
        for method, actions in (("GET", session.questions), ("POST", session.commands)):
            self.actions |= {(method, action.__name__): validate_call(action) for action in actions}


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60  # seconds that a silent connection may hold its thread

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed, or the view moved on
            super().handle()

    def do_GET(self) -> None:
        status, body, kind = self._reply()
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_: Any) -> None:
        """Every line would hold the token."""

    def _reply(self) -> Reply:
        host, length = self.headers.get("Host", ""), self.headers.get("Content-Length", "0")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > _MOST_BYTES:
            return _fault(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        body, (path, _, query) = self.rfile.read(int(length)), self.path.partition("?")
        token, slash, name = path[1:].partition("/")
        if not _OWN_HOST.fullmatch(host) or self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return _fault(HTTPStatus.FORBIDDEN, "Only this machine's own review page is answered.")
        if not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            return _fault(HTTPStatus.FORBIDDEN, "Open the whole address that `geochange review` printed.")
        if self.command == "GET" and (file := self.server.files.get(name)):
            return HTTPStatus.OK, file.read_bytes(), f"{_TYPES[file.suffix]}; charset=utf-8"
        if not (action := self.server.actions.get((self.command, name))):
            return _fault(HTTPStatus.NOT_FOUND, "There is nothing of that name.")
        try:
            with explained():
                is_command = self.command == "POST"
                return _called(action, _ARGUMENTS.validate_json(body or "{}") if is_command else dict(parse_qsl(query)))
        except GeochangeError as error:
            is_malformed = isinstance(error.__cause__, ValidationError | IndexError)
            return _fault(HTTPStatus.BAD_REQUEST, "The request is malformed." if is_malformed else redact(str(error)))


def _called(action: Callable[..., Any], arguments: Mapping[str, Any]) -> Reply:
    result = action(**arguments)
    if isinstance(result, np.ndarray):
        return HTTPStatus.OK, *encoded(result)
    return HTTPStatus.OK, json.dumps(result, allow_nan=False).encode(), "application/json"


def _fault(status: HTTPStatus, message: str) -> Reply:
    return status, message.encode(errors="backslashreplace"), "text/plain; charset=utf-8"
