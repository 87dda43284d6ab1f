"""Time a mosaic on local clusters of one and two workers, each with one thread and 1 GB.

python benchmarks/cluster.py [--side 5490] [--across 2] [--down 2] [--workers 1 2]
"""

import argparse
import shutil

import inputs
from distributed import LocalCluster
from timing import GEOCHANGE, timed

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=5490)
    parser.add_argument("--across", type=int, default=2)
    parser.add_argument("--down", type=int, default=2)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    paths, out = inputs.mosaic(inputs.pair(options.side), options.across, options.down), inputs.FOLDER / "out"

    def run(label: str, *flags: str) -> None:
        shutil.rmtree(out, ignore_errors=True)
        seconds, memory = timed([GEOCHANGE, "detect", *paths, "-o", out / "change.tif", "--quiet", *flags])
        print(f"| {label} | {seconds:.1f} s | {memory:.0f} MB |", flush=True)

    print("| run | time | client's memory |\n|---|---|---|")
    run("local threads")
    for count in options.workers:
        with LocalCluster(
            n_workers=count, threads_per_worker=1, processes=True, memory_limit="1GB", **LOOPBACK
        ) as here:
            run(f"{count} worker(s)", "--scheduler", here.scheduler_address)


if __name__ == "__main__":
    main()
