"""Simulated STAC items, stored as each host stores them, and a host on this machine that serves them.

The host has a process of its own. It gives out tokens that wear out, and passes searches on to `rustac serve`, slowly.
"""

import datetime as dt
import json
import re
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

COMMON = ("blue", "green", "red", "nir", "swir16", "swir22")
CODES = ("B02", "B03", "B04", "B08", "B11", "B12")
S2 = {"platform": "sentinel-2b", "grid:code": "MGRS-33TWK", "s2:processing_baseline": "05.10"}
LANDSAT = {"platform": "landsat-9", "landsat:correction": "L2SP"}
DECLARED = {"raster:bands": [{"nodata": 0, "data_type": "uint16", "scale": 1e-4, "offset": -0.1}]}
SCL, QA, FMASK = ("SCL", 4, 9, "uint8"), ("qa_pixel", 21824, 22280, "uint16"), ("Fmask", 0, 2, "uint8")
# Properties, the bands' keys, what each asset says, the true scale and offset, and the cloud layer.
HOSTS = {
    "declared": (S2, COMMON, DECLARED, (1e-4, -0.1), SCL),
    "applied": (S2 | {"earthsearch:boa_offset_applied": True}, COMMON, DECLARED, (1e-4, 0), SCL),
    "not applied": (S2 | {"earthsearch:boa_offset_applied": False}, COMMON, DECLARED, (1e-4, -0.1), SCL),
    "applied, but denied": (S2 | {"earthsearch:boa_offset_applied": False}, COMMON, DECLARED, (1e-4, 0), SCL),
    "by baseline": (S2, CODES, {}, (1e-4, -0.1), SCL),
    "old baseline": (S2 | {"s2:processing_baseline": "02.12"}, CODES, {}, (1e-4, 0), SCL),
    "stac 1.1": (
        {"platform": "sentinel-2c", "processing:version": "05.12"},
        [f"{code}_20m" for code in CODES],
        {"raster:scale": 1e-4, "raster:offset": -0.1, "nodata": 0},
        (1e-4, -0.1),
        ("SCL_20m", *SCL[1:]),
    ),
    "landsat": (LANDSAT, [name.replace("nir", "nir08") for name in COMMON], {}, (2.75e-5, -0.2), QA),
    "HLS.S30": ({}, ("B02", "B03", "B04", "B8A", "B11", "B12"), {}, (1e-4, 0), FMASK),
    "HLS.L30": ({}, ("B02", "B03", "B04", "B05", "B06", "B07"), {}, (1e-4, 0), FMASK),
}


def item_of(folder, name, day, layers, properties=(), url=None, said=(), left=0):
    """`layers` are arrays by asset key. With `url`, the assets are on the host that serves `folder`."""
    import rasterio.warp
    import scenes
    import shapely

    (height, width), assets = next(iter(layers.values())).shape[-2:], {}
    place = scenes.TRANSFORM @ scenes.TRANSFORM.translation(left, 0)
    for key, values in layers.items():
        scenes.write(folder / "data" / name / f"{key}.tif", values, transform=place, tiled=True)
        own = {} if re.match("SCL|qa_|Fmask", key) else dict(said)
        assets[key] = {"href": f"{url or '.'}/data/{name}/{key}.tif", "type": "image/tiff", **own}
    box = rasterio.warp.transform_bounds(
        scenes.CRS, "EPSG:4326", *rasterio.transform.array_bounds(height, width, place)
    )
    grid = {"proj:code": scenes.CRS, "proj:shape": [height, width], "proj:transform": list(place)[:6]}
    return {
        "type": "Feature", "stac_version": "1.1.0", "id": name, "collection": "ground", "links": [], "assets": assets,
        "bbox": list(box), "geometry": shapely.geometry.mapping(shapely.box(*box)),
        "properties": {"datetime": f"{day}T10:00:00Z", **grid, **dict(properties)},
    }  # fmt: skip


def optical_item(folder, host, day, reflectance, cloud, suffix="", **options):
    import numpy as np

    properties, keys, said, (scale, offset), (layer, clear, cloudy, dtype) = HOSTS[host]
    stored = np.round((np.where(cloud, 0.7, reflectance) - offset) / scale)
    layers = dict(zip(keys, stored.astype("int16" if "HLS" in host else "uint16"), strict=True))
    layers[layer] = np.where(cloud, cloudy, clear).astype(dtype)
    own = {"eo:cloud_cover": 100 * float(np.mean(cloud)), "s2:datatake_id": f"GS2B_{day}_N05.10"}
    return item_of(
        folder, f"{host.replace(' ', '_')}.{day}{suffix}", day, layers, properties | own, said=said, **options
    )


def saved(folder, items):
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return folder / "items.json"


@contextmanager
def _process(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Host(ExitStack):
    """Serves `folder`. Once `uses` is set, a file needs a token, and the first is good for that many requests."""

    def __init__(self, folder, uses=0):
        super().__init__()
        self.folder = folder
        (folder / "log").write_text("")
        command = sys.executable, __file__, folder, uses
        self.port = int(self.enter_context(_process(*command, stdout=subprocess.PIPE)).stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}"

    def start_api(self, items):
        addresses = "--addr", self.url, "--bind", "127.0.0.1:0"
        command = Path(sys.executable).with_name("rustac"), "serve", "--use-duckdb", "false", "--create-collections"
        api = self.enter_context(_process(*command, *addresses, saved(self.folder, items), stderr=subprocess.DEVNULL))
        while not (found := [c for c in psutil.Process(api.pid).net_connections() if c.status == psutil.CONN_LISTEN]):
            assert api.poll() is None, "rustac did not start"
            time.sleep(0.02)
        (self.folder / "api port").write_text(str(found[0].laddr.port))
        return self.url

    @property
    def requests(self):
        return (self.folder / "log").read_text().splitlines()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        (path, _, query), server = self.path.partition("?"), self.server
        with server.lock, (server.folder / "log").open("a") as log:
            is_refused = server.uses and path.startswith("/data") and server.tokens.get(query, 0) <= 0
            server.tokens[query] = server.tokens.get(query, 0) - 1
            log.write(f"{path}{' refused' if is_refused else ''}\n")
        if path in ("/", "/search"):
            return self._pass_on()
        if path.startswith("/token"):
            with server.lock:  # were all to wear out, many threads could use up a token before one had tried it
                uses, server.gave_token = sys.maxsize if server.gave_token else server.uses, True
            server.tokens[token := f"se=1&sig=secret{time.monotonic_ns()}"] = uses
            expiry = dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)
            return self._send(200, json.dumps({"token": token, "msft:expiry": expiry.isoformat()}).encode())
        if is_refused or not (file := server.folder / path[1:]).is_file():
            return self._send(403 if is_refused else 404, b"")
        data = file.read_bytes()
        if not (asked := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self._send(200, data)
        start, stop = int(asked[1]), min(int(asked[2]) + 1, len(data))
        self._send(206, data[start:stop], {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"})

    do_HEAD = do_POST = do_GET

    def _pass_on(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        time.sleep(0.05)
        if body and not self.server.was_busy:
            self.server.was_busy = True
            return self._send(503, b"")
        address = f"http://127.0.0.1:{(self.server.folder / 'api port').read_text()}{self.path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(address, body, {"Content-Type": "application/json"})) as answer:
            self._send(200, answer.read())

    def _send(self, status, body, headers=()):
        self.send_response(status)
        for header in {"Content-Length": str(len(body)), "Accept-Ranges": "bytes", **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.folder, server.uses = Path(sys.argv[1]), int(sys.argv[2])
    server.lock, server.tokens, server.was_busy, server.gave_token = threading.Lock(), {}, False, False
    print(server.server_port, flush=True)
    server.serve_forever()
