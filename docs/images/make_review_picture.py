"""Take review.png of the page on the simulated demo: `python docs/images/make_review_picture.py`. It needs Chromium."""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from geochange.review.serving import reviewing
from geochange.workflow.demo import write_demo

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/review"))
from browsing import Tab, chromium

SHAPE = 400, 400

with TemporaryDirectory() as folder, reviewing(str(write_demo(folder))) as address, chromium() as browser:
    tab = Tab(browser, address, 1400, 980).settled()
    tab.click(SHAPE, (120, 240), (70, 200), (40, 305), (150, 170), (181, 230))
    tab.press("u").click(SHAPE, (90, 110), (190, 300), (70, 322), (225, 215), (30, 220))
    tab.page.mouse.move(*tab.on_screen(SHAPE, 20, 290))
    tab.page.mouse.wheel(0, -45)
    tab.press("b", "v", "[").settled().click(SHAPE, (100, 285)).settled()
    picture = Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB")
picture.quantize(255, Image.Quantize.MEDIANCUT, kmeans=3).save(Path(__file__).with_name("review.png"), optimize=True)
