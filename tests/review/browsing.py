"""Chromium, kept off the network, and the review page as a user handles it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PATIENCE = 120_000  # milliseconds
_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"

expect.set_options(timeout=PATIENCE)


@contextmanager
def chromium():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*_FLAGS.split(), "--disable-sync"]
        )
        yield browser
        browser.close()


class Tab:
    """`faults` gathers errors of the page's scripts, and any request that leaves its address."""

    def __init__(self, browser, address, width=1100, height=720):
        self.page, self.faults = browser.new_page(viewport={"width": width, "height": height}), []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", lambda said: "Content Security" in said.text and self.faults.append(said.text))
        self.page.on("request", lambda sent: sent.url.startswith((address, "blob:")) or self.faults.append(sent.url))
        self.page.goto(address)

    def settled(self):
        self.page.wait_for_selector("body[aria-busy=false]")
        return self

    def text(self, name):
        return self.page.locator(f"#{name}").text_content()

    def shows(self, name, text):
        expect(self.page.locator(f"#{name}")).to_contain_text(text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self

    def on_screen(self, shape, row, col):
        """Where the middle of a pixel is, while all of a map of that shape is in view."""
        box = self.page.locator(".leaflet-date0-pane img").last.bounding_box()
        return box["x"] + (col + 0.5) * box["width"] / shape[1], box["y"] + (row + 0.5) * box["height"] / shape[0]

    def click(self, shape, *pixels, button="left"):
        for place in [self.on_screen(shape, *pixel) for pixel in pixels]:
            self.page.mouse.click(*place, button=button)
        return self
