"""A web server on this machine that behaves as object stores do, or misbehaves.

It has a process of its own, since rasterio holds the interpreter's lock during some of its requests.
"""

import hashlib
import json
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Site:
    """Serves `folder`; over TLS if a certificate and its key are given."""

    def __init__(self, folder, *certificate):
        self.folder = folder
        self.behave()
        self._process = subprocess.Popen([sys.executable, __file__, folder, *certificate], stdout=subprocess.PIPE)
        self.address = f"127.0.0.1:{int(self._process.stdout.readline())}"
        self.url = f"http{'s' * bool(certificate)}://{self.address}"

    def behave(self, ranges=True, etags=True, fault=None, times=10**6, method=None, from_byte=0):
        """`fault` is a status, "hang" or "cut". It strikes the first `times` such requests for an after.tif."""
        (self.folder / "behaviour.json").write_text(json.dumps({k: v for k, v in locals().items() if k != "self"}))
        (self.folder / "log").write_text("")

    @property
    def requests(self):
        return _requests(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


def _requests(folder):
    return [json.loads(line) for line in (folder / "log").read_text().splitlines()]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        folder = self.server.folder
        how, file = json.loads((folder / "behaviour.json").read_text()), folder / self.path.partition("?")[0][1:]
        data = file.read_bytes() if file.is_file() else b""
        asked = how["ranges"] and re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (int(asked[1]), min(int(asked[2]) + 1, len(data))) if asked else (0, len(data))
        strikes = (
            file.name == "after.tif"
            and how["method"] in (None, self.command)
            and (not how["from_byte"] or (asked and stop > how["from_byte"]))
        )
        with self.server.lock, (folder / "log").open("a") as log:
            fault = strikes and sum(bool(seen["fault"]) for seen in _requests(folder)) < how["times"] and how["fault"]
            sent = (stop - start) * (self.command == "GET")
            log.write(json.dumps({"method": self.command, "path": self.path, "bytes": sent, "fault": fault}) + "\n")
        if fault == "hang":
            return threading.Event().wait()
        if not data or (fault and fault != "cut"):
            return self.send_error(fault if data else 404)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(stop - start))
        if how["etags"]:
            self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(data)}")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[start : (start + stop) // 2 if fault else stop])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.folder, server.lock = Path(sys.argv[1]), threading.Lock()
    server.handle_error = lambda *_: None  # a client may hang up at any time
    if sys.argv[2:]:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*sys.argv[2:])
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
