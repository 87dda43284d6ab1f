"""What a user of the review page waits for, on a Sentinel-2-sized pair: `python benchmarks/review.py [PIXELS]`.

It needs Chromium, which shares the cores with the server.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
import psutil
from timing import GEOCHANGE, timed

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/review"))
from browsing import Tab, chromium


def seconds_until_a_new_mask(tab: Tab, x: int, y: int, button: str) -> float:
    began, image = time.perf_counter(), "document.querySelector('.leaflet-mask-pane img').src"
    with tab.page.expect_response("**/add"):
        tab.page.mouse.click(x, y, button=button)
    tab.page.wait_for_function("() => document.getElementById('doing').textContent !== 'Learning'")
    tab.page.wait_for_function(f"old => {image} !== old", arg=tab.page.evaluate(image))
    return time.perf_counter() - began


def main(size: int) -> None:
    before, after = map(str, inputs.pair(size, "four bands"))
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        (job := Path(folder, "job.yaml")).write_text(
            json.dumps({"before": before, "after": after, "output": {"mask": "mask.tif"}})
        )
        print(f"a plain run: {timed([GEOCHANGE, 'run', job, '-q'])[0]:.1f} s")
        began = time.perf_counter()
        with subprocess.Popen([GEOCHANGE, "review", job, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
            try:
                tab = Tab(browser, server.stdout.readline().strip(), 1440, 900)
                tab.page.wait_for_selector(".leaflet-date1-pane img")
                print(f"the first picture: {time.perf_counter() - began:.1f} s")
                tab.page.wait_for_function("() => document.getElementById('doing').textContent.includes('Counting')")
                print(f"both dates whole: {time.perf_counter() - began:.1f} s")
                tab.settled()
                print(f"the exact map: {time.perf_counter() - began:.1f} s")
                tab.press(*"+" * math.ceil(math.log2(size / 840))).settled()
                waits = [
                    seconds_until_a_new_mask(tab, 200 + 61 * click, 150 + 47 * click, ("left", "right")[click % 2])
                    for click in range(12)
                ]
                print(f"a click, at full resolution: {statistics.median(waits):.1f} s, at most {max(waits):.1f} s")
                began = time.perf_counter()
                tab.settled()
                print(f"the exact map again: {time.perf_counter() - began:.1f} s")
                print(f"the server's memory: {psutil.Process(server.pid).memory_info().rss >> 20} MB")
            finally:
                server.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10980)
