"""Print the tables of docs/performance.md. Each figure is a whole process, beside the cost of reading its input.

python benchmarks/run.py [--write] [--rounds 3] [machine] [routes] [remote] [growth] [cases] [--only WORD ...]
"""

from __future__ import annotations

import argparse
import functools
import os
import platform
import re
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import inputs
import page
import psutil
from affine import Affine
from distributed import LocalCluster
from object_store import ObjectStore
from timing import GEOCHANGE, reading_alone, timed

TILE = 10980
OUT = inputs.FOLDER / "out"
MASK = OUT / "change.tif"
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
Command = list[object]
Table = Iterator[Sequence[object]]  # its heading, and then its rows
Case = tuple[Sequence[Path], Command]  # what is read, and the command


def detect(paths: Sequence[object], *flags: str) -> Command:
    return [GEOCHANGE, "detect" if len(paths) == 2 else "threshold", *paths, "-o", MASK, "--quiet", *flags]


def usual_script(paths: Sequence[object]) -> Command:
    return [sys.executable, Path(__file__).with_name("usual_script.py"), *paths, MASK]


def library(paths: Sequence[Path], dates: str, imports: str = "geochange") -> Command:
    script = f"import sys, {imports}; paths = sys.argv[1:]; geochange.detect(*{dates}).write({str(MASK)!r})"
    return [sys.executable, "-c", script, *paths]


def alternate(commands: Mapping[str, Command], rounds: int) -> dict[str, tuple[float, float]]:
    """The median seconds and the peak megabytes of each. They take turns, so that a slow minute slows all."""
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for name in rounds * list(commands):
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir()
        runs[name].append(timed(commands[name]))
    return {name: (statistics.median(s for s, _ in found), max(m for _, m in found)) for name, found in runs.items()}


def machine(_options: argparse.Namespace) -> Table:
    cpu = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    yield "processor", "cores", "memory", "system", "Python", "load from other work"
    memory, load = f"{psutil.virtual_memory().total / 2**30:.0f} GB", f"{psutil.cpu_percent(3):.0f}%"
    yield (
        name[1] if name else platform.machine(),
        os.cpu_count(),
        memory,
        platform.system(),
        platform.python_version(),
        load,
    )


def routes(options: argparse.Namespace) -> Table:
    paths = inputs.pair(TILE, "four bands")
    arrays = "[rioxarray.open_rasterio(p, chunks={'band': -1, 'y': 2048, 'x': 2048}, lock=False) for p in paths]"
    with LocalCluster(n_workers=os.cpu_count(), threads_per_worker=1, processes=True, **LOOPBACK) as cluster:
        commands = {
            "reading": reading_alone(paths),
            "the usual script": usual_script(paths),
            "`--preset bruzzone2000`": detect(paths, "--preset", "bruzzone2000"),
            "the command line": detect(paths),
            "`open_pair`, then `detect`": library(paths, "geochange.open_pair(*paths).values()"),
            "rioxarray arrays": library(paths, arrays, "geochange, rioxarray"),
            "a cluster with the same cores": detect(paths, "--scheduler", cluster.scheduler_address),
        }
        found = alternate(commands, options.rounds)
    reading, script, _, command = (seconds for seconds, _ in list(found.values())[:4])
    yield ("run", "time", "x reading", "x the command line", "speed against the script", "peak memory")
    for name, (seconds, memory) in found.items():
        ratios = seconds / reading, seconds / command, script / seconds
        yield (name, f"{seconds:.2f} s", *(f"{ratio:.2f}" for ratio in ratios), f"{memory:,.0f} MB")


def remote(options: argparse.Namespace) -> Table:
    paths, os.environ["no_proxy"] = inputs.pair(TILE // 2, "four bands"), "127.0.0.1"
    store, size = ObjectStore(inputs.FOLDER), sum(path.stat().st_size for path in paths)
    urls, box = list(map(store.url, paths)), [*inputs.PLACE @ (2700, 2900), *inputs.PLACE @ (2900, 2700)]
    tuned = "DASK_NUM_WORKERS=16 GDAL_DISABLE_READDIR_ON_OPEN=EMPTY_DIR GDAL_HTTP_MERGE_CONSECUTIVE_RANGES=YES"
    yield ("run", "time", "requests", "bytes fetched, of the files' size", "peak memory")
    for name, command in {
        "the usual script, with 16 threads": [shutil.which("env"), *tuned.split(), *usual_script(urls)],
        "the command line": detect(urls),
        "with an `aoi` of 2 km": detect(urls, "--aoi", ",".join(map(str, box))),
    }.items():
        store.answers.clear()
        seconds, memory = alternate({name: command}, options.rounds)[name]
        requests, fetched = len(store.answers) / options.rounds, sum(store.answers) / options.rounds / size
        yield (name, f"{seconds:.2f} s", f"{requests:.0f}", f"{fetched:.2f}", f"{memory:,.0f} MB")
    store.shutdown()


def growth(_options: argparse.Namespace) -> Table:
    paths = inputs.pair(TILE, "four bands")
    found = alternate({f"{across} x 1": detect(inputs.mosaic(paths, across, 1)) for across in (1, 5)}, 1)
    yield ("tiles in a VRT", "time", "peak memory")
    for name, (seconds, memory) in found.items():
        yield (name, f"{seconds:.1f} s", f"{memory:,.0f} MB")


def on(paths: Sequence[Path], *flags: str) -> Case:
    return paths, detect(paths, *flags)


def output(key: str, suffix: str) -> Callable[[int], Case]:
    return lambda size: on(inputs.pair(size), "--set", f"output.{key}={OUT / key}.{suffix}")


def batch(size: int, pairs: int) -> Case:
    paths, file = inputs.pair(size), inputs.FOLDER / "pipeline.yaml"
    names = "".join(f"  - name: p{number}\n" for number in range(pairs))
    file.write_text(f"before: {paths[0]}\nafter: {paths[1]}\npairs:\n{names}output:\n  mask: out/{{name}}.tif\n")
    return paths * pairs, [GEOCHANGE, "run", file, "--quiet"]


CASES: dict[str, Callable[[int], Case]] = {
    "change vector": lambda size: on(inputs.pair(size)),
    "the same, 400²": lambda _: on(inputs.pair(400)),
    "SAR, VV and VH": lambda size: on(inputs.pair(size, "radar"), "--sar", "power"),
    "index": lambda size: on(inputs.pair(size), "--index", "nbr"),
    "MAD": lambda size: on(inputs.pair(size), "--method", "mad"),
    "threshold": lambda size: on([inputs.difference(size)]),
    "striped": lambda size: on(inputs.pair(size, blockysize=1)),
    "resampled by 0.3 pixel": lambda size: on(inputs.pair(size, place=inputs.PLACE @ Affine.translation(0.3, 0.3))),
    "reprojected": lambda size: on(inputs.reprojected(inputs.pair(size))),
    "JPEG 2000, a quarter of the side": lambda size: on(
        inputs.converted(inputs.pair(size // 4), "lossless.jp2", driver="JP2OpenJPEG", quality=100, reversible=True)
    ),
    "200 bands, an eighth of the side": lambda size: on(inputs.pair(size // 8, "cube")),
    "mosaic, 2 of 16 tiles filled": lambda size: on(inputs.mosaic(inputs.pair(size), 4, 4, [(0, 1), (3, 2)])),
    "min_area_m2": lambda size: on(inputs.pair(size), "--set", "min_area_m2=5000"),
    "output difference": output("difference", "tif"),
    "output probability": output("probability", "tif"),
    "output delta": output("delta", "tif"),
    "output polygons": output("polygons", "gpkg"),
    "output report": output("report", "html"),
    "batch of 100, a tenth of the side": lambda size: batch(size // 10, 100),
}


def cases(options: argparse.Namespace) -> Table:
    @functools.cache
    def reading(paths: tuple[Path, ...]) -> float:
        return alternate({"": reading_alone(paths)}, options.rounds)[""][0]

    yield ("case", "time", "x reading", "peak memory")
    for name, case in CASES.items():
        if not options.only or any(word in name for word in options.only):
            paths, command = case(TILE // 2)
            seconds, memory = alternate({name: command}, options.rounds)[name]
            yield (name, f"{seconds:.2f} s", f"{seconds / reading(tuple(paths)):.1f}", f"{memory:,.0f} MB")


def main() -> None:
    tables = {table.__name__: table for table in (machine, routes, remote, growth, cases)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    parser.add_argument("--rounds", type=int, default=3, help="of routes, remote and cases")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    choice.add_argument("--only", nargs="+", metavar="WORD", help="the cases that are named with one of these")
    options = parser.parse_args()
    for name in options.tables:
        table = page.shown(tables[name](options))
        if options.write:
            page.write(table)


if __name__ == "__main__":
    main()
