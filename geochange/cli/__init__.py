"""The command line. It builds a pipeline, runs it and words the outcome; the work is done in `workflow`."""

import atexit
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from geochange.allocator import tune_process
from geochange.errors import GeochangeError, PipelineError

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    stops: list[int] = []
    statuses: list[int] = []
    atexit.register(_exit, statuses)  # first, so that it runs after every library's own

    def stop(number: int, _frame: object) -> None:
        stops.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    # Tasks keep BLAS to one thread, so starting its own would only cost time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tune_process()
    try:
        status = _run(stops)
    except BaseException:
        if not stops:  # an interrupt inside a library can come out as any error
            raise
        print("Interrupted. No output was left half written.", file=sys.stderr)
        if "--json" in sys.argv:
            print('{"status": "failed", "error": "Interrupted."}')
        status = INTERRUPTED
    statuses.append(status)
    sys.exit(status)


def _exit(statuses: list[int]) -> None:
    """Leave without taking every module apart first, which is a tenth of a small run."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
    if statuses:
        os._exit(statuses[0])


def _run(stops: list[int]) -> int:
    import click

    from geochange.cli.commands import commands
    from geochange.cli.display import show_error

    try:
        return int(commands.main(prog_name="geochange", standalone_mode=False) or 0)
    except click.ClickException as error:
        show_error(error.format_message(), getattr(error, "ctx", None))
        return WRONG_USAGE
    except GeochangeError as error:
        if stops:
            raise
        show_error(str(error))
        return WRONG_USAGE if isinstance(error, PipelineError) else FAILED
