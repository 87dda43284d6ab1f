"""A file server on this machine that is as slow as object storage: 60 ms for each request, then 40 MB/s."""

import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LATENCY, BYTES_PER_SECOND = 0.06, 40e6


class ObjectStore(ThreadingHTTPServer):
    """`answers` has the bytes that each request was sent."""

    request_queue_size = 128

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.folder, self.answers = folder, list[int]()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, path: Path) -> str:
        return f"http://127.0.0.1:{self.server_port}/{path.name}"


class _Request(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_HEAD(self) -> None:
        self._answer(with_body=False)

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            self._answer(with_body=True)

    def _answer(self, with_body: bool) -> None:
        time.sleep(LATENCY)
        file, status, headers, first, count = self.server.folder / Path(self.path).name, HTTPStatus.NOT_FOUND, {}, 0, 0
        if file.is_file():
            status, count, headers = HTTPStatus.OK, file.stat().st_size, {"ETag": f'"{file.stat().st_mtime}"'}
            if span := self.headers.get("Range"):
                first, last = (min(int(end), count - 1) for end in span.removeprefix("bytes=").split("-"))
                headers["Content-Range"] = f"bytes {first}-{last}/{count}"
                status, count = HTTPStatus.PARTIAL_CONTENT, last + 1 - first
        self.send_response(status)
        for name, value in (headers | {"Content-Length": count}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.server.answers.append(count * with_body)
        if count and with_body:
            time.sleep(count / BYTES_PER_SECOND)
            with file.open("rb") as content:
                self.connection.sendfile(content, first, count)

    def log_message(self, *_: object) -> None:
        pass
