"""Timing whole processes. Run as a script, it decodes the files given and does nothing else."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rasterio

GEOCHANGE = Path(sys.executable).with_name("geochange")


def timed(command: Sequence[object]) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    start = time.perf_counter()
    # Through a small middle process, since a direct child would report this process's own peak as its floor.
    measure = "import os, sys; _, status, use = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
    measure += "print(use.ru_maxrss); sys.exit(bool(status))"
    done = subprocess.run([sys.executable, "-S", "-c", measure, *map(str, command)], stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1e3


def reading_alone(paths: Sequence[Path]) -> list[object]:
    return [sys.executable, __file__, *paths]


def _decode(path: str, top: int, rows: int) -> None:
    with rasterio.Env(GDAL_CACHEMAX=256 << 20), rasterio.open(path) as file:
        step = max(file.block_shapes[0][1], 2048 if file.count < 50 else 512)
        for left in range(0, file.width, step):
            file.read(window=((top, min(top + rows, file.height)), (left, min(left + step, file.width))))


if __name__ == "__main__":
    strips = []
    for name in sys.argv[1:]:
        with rasterio.open(name) as header:
            rows = max(512, header.block_shapes[0][0])
            strips += [(name, top, rows) for top in range(0, header.height, rows)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda strip: _decode(*strip), strips))
