"""Passes reuse their threads, but never share them or leave a task running."""

import os
import threading
import time

import pytest

from geochange.engine.pools import borrowed_pool


def test_a_pool_serves_one_caller_at_a_time():
    with borrowed_pool(7) as first, borrowed_pool(7) as second:
        assert first is not second
    with borrowed_pool(7) as again:
        assert again in (first, second)


def test_an_error_waits_for_the_running_tasks():
    ended = threading.Event()
    with pytest.raises(KeyError), borrowed_pool(2) as pool:
        pool.submit(lambda: (time.sleep(0.1), ended.set()))
        raise KeyError
    assert ended.is_set()
    with borrowed_pool(2) as other:
        assert other.submit(int, "3").result() == 3


def test_a_forked_process_gets_threads_of_its_own(monkeypatch):
    with borrowed_pool(2) as parents:
        pass
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with borrowed_pool(2) as childs:
        assert childs is not parents
