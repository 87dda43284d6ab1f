"""Time every method, input form, output and interface beside the cost of reading its input.

python benchmarks/run.py [--sizes 400 5490] [--rounds 3] [WORD ...]     only the cases named with a WORD
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import inputs
from affine import Affine
from timing import GEOCHANGE, reading_alone, timed

OUT = inputs.FOLDER / "out"
MASK = OUT / "change.tif"
Case = tuple[Sequence[Path], list[object]]  # what is read, and the command


def detect(paths: Sequence[Path], *flags: str) -> Case:
    return paths, [GEOCHANGE, "detect" if len(paths) == 2 else "threshold", *paths, "-o", MASK, "--quiet", *flags]


def output(key: str, suffix: str) -> Callable[[int], Case]:
    return lambda size: detect(inputs.pair(size), "--set", f"output.{key}={OUT / key}.{suffix}")


def library(size: int, dates: str, imports: str = "geochange") -> Case:
    paths = inputs.pair(size)
    script = f"import sys, {imports}; paths = sys.argv[1:]; geochange.detect(*{dates}).write({str(MASK)!r})"
    return paths, [sys.executable, "-c", script, *paths]


def pipeline(size: int, pairs: int = 0) -> Case:
    paths, file = inputs.pair(size), inputs.FOLDER / "pipeline.yaml"
    names = "".join(f"  - name: p{number}\n" for number in range(pairs))
    rest = f"pairs:\n{names}output:\n  mask: out/{{name}}.tif\n" if pairs else f"output:\n  mask: {MASK}\n"
    file.write_text(f"before: {paths[0]}\nafter: {paths[1]}\n{rest}")
    return paths * max(pairs, 1), [GEOCHANGE, "run", file, "--quiet"]


CASES: dict[str, Callable[[int], Case]] = {
    "change vector, 6 bands": lambda size: detect(inputs.pair(size)),
    "bruzzone2000": lambda size: detect(inputs.pair(size), "--preset", "bruzzone2000"),
    "SAR, VV and VH": lambda size: detect(inputs.pair(size, "radar"), "--sar", "power"),
    "index": lambda size: detect(inputs.pair(size), "--index", "nbr"),
    "MAD": lambda size: detect(inputs.pair(size), "--method", "mad"),
    "threshold": lambda size: detect([inputs.difference(size)]),
    "striped": lambda size: detect(inputs.pair(size, blockysize=1)),
    "resampled by 0.3 pixel": lambda size: detect(inputs.pair(size, place=inputs.PLACE @ Affine.translation(0.3, 0.3))),
    "reprojected": lambda size: detect(inputs.reprojected(inputs.pair(size))),
    "JPEG 2000, half the side": lambda size: detect(
        inputs.converted(inputs.pair(size // 2), "lossless.jp2", driver="JP2OpenJPEG", quality=100, reversible=True)
    ),
    "200 bands, a quarter of the side": lambda size: detect(inputs.pair(size // 4, "cube")),
    "mosaic, 2 of 16 tiles filled": lambda size: detect(inputs.mosaic(inputs.pair(size), 4, 4, [(0, 1), (3, 2)])),
    "min_area_m2": lambda size: detect(inputs.pair(size), "--set", "min_area_m2=5000"),
    "output difference": output("difference", "tif"),
    "output probability": output("probability", "tif"),
    "output delta": output("delta", "tif"),
    "output polygons": output("polygons", "gpkg"),
    "output plot": output("plot", "png"),
    "output report": output("report", "html"),
    "pipeline": pipeline,
    "batch of 200, a tenth of the side": lambda size: pipeline(size // 10, 200),
    "library, paths": lambda size: library(size, "paths"),
    "library, open_pair": lambda size: library(size, "geochange.open_pair(*paths).values()"),
    "library, rioxarray": lambda size: library(
        size,
        "[rioxarray.open_rasterio(p, chunks={'y': 2048, 'x': 2048}, lock=False) for p in paths]",
        "geochange, rioxarray",
    ),
}


def measure(case: Case, rounds: int) -> str:
    paths, command = case
    reading, runs = [], []
    for _ in range(rounds):
        shutil.rmtree(OUT, ignore_errors=True)
        reading.append(timed(reading_alone(paths))[0])
        runs.append(timed(command))
    seconds = statistics.median(run[0] for run in runs)
    return f"{seconds:.2f} s | {seconds / statistics.median(reading):.1f} | {max(run[1] for run in runs):.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--sizes", type=int, nargs="+", default=[400, 5490])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| case |" + "".join(f" {size}² | x reading | memory |" for size in options.sizes))
    print("|---|" + "---|---|---|" * len(options.sizes))
    for name, case in CASES.items():
        if not options.words or any(word in name for word in options.words):
            cells = (measure(case(size), options.rounds) for size in options.sizes)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
