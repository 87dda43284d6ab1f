"""The review's server, asked as its page asks it."""

import json
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import cv2
import numpy as np

from geochange.review.serving import reviewing


class Refused(Exception):
    pass


def fetch(address, data=None, **headers):
    try:
        with build_opener(ProxyHandler({})).open(Request(address, data, headers), timeout=120) as reply:
            return reply.read()
    except HTTPError as error:
        with error:
            raise Refused(f"{error.code} {error.read().decode()}") from None


def decoded(picture):
    return cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_UNCHANGED)


def mask_in(picture):
    """0, 1 and 255 again, from a picture with a pixel for each: amber is change, and grey is not seen."""
    blue, _, red, alpha = np.moveaxis(decoded(picture).astype(int), -1, 0)
    return np.where(alpha == 0, 0, np.where(red > blue + 100, 1, 255))


class Client:
    def __init__(self, address):
        self.address = address
        self.scene = self.ask("scene")
        self.whole = {"top": 0, "left": 0, "bottom": self.scene["height"], "right": self.scene["width"], "step": 1}

    def ask(self, name, **query):
        return json.loads(fetch(f"{self.address}{name}?{urlencode(query)}"))

    def tell(self, name, **body):
        return json.loads(fetch(self.address + name, json.dumps(body).encode()))

    def click(self, row, col, changed):
        return self.tell("add", corners=[[col + 0.5, row + 0.5]], changed=changed)

    def until(self, holds):
        state = self.ask("news")
        while not holds(state):
            assert not state["error"]
            state = self.ask("news", known=state["revision"])
        return state

    def settled(self):
        return self.until(lambda s: not (s["learning"] or s["running"] or (s["map"] and s["map"]["area"] is None)))

    def save(self):
        self.tell("save")
        return self.settled()["outcome"]

    def picture(self, name, **query):
        return fetch(f"{self.address}{name}?{urlencode(self.whole | query)}")

    def mask(self, **view):
        return mask_in(self.picture("mask", **view))


@contextmanager
def review(job, **options):
    with reviewing(str(job), **options) as address:
        yield Client(address)
