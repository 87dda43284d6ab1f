"""Running passes on a dask.distributed cluster."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed, default_client

from geochange.config.secrets import redact
from geochange.engine.progress import Observer
from geochange.engine.tasks import Item, Pass, Result
from geochange.errors import ClusterError, InputError
from geochange.version import VERSION

_CONNECT_SECONDS = 6
_TASKS_PER_THREAD = 4  # in flight; this bounds the scheduler's graph and the results that wait for the client


@dataclass(frozen=True)
class Cluster:
    client: Client
    is_local: bool = False

    @property
    def threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def run(self, work: Pass[Item, Result], consume: Callable[[Result], Any]) -> None:
        tasks, running = work.tasks(), as_completed(loop=self.client.loop)
        try:
            most = 0
            while True:
                if running.count() <= most // 2:
                    most = _TASKS_PER_THREAD * max(self.threads, 2)  # workers come and go
                    running.update(self.client.compute(list(itertools.islice(tasks, most - running.count()))))
                if running.is_empty():
                    return
                consume(self._result(next(running)))
        except (KilledWorker, CancelledError, ConnectionError, TimeoutError) as error:
            raise ClusterError(_explain(error, self.client)) from None
        finally:
            running.clear()

    @staticmethod
    def _result(future: Any) -> Any:
        try:
            return future.result()
        except InputError as error:
            raise InputError(
                f"On a worker: {error}\nEvery worker must be able to read the inputs at that path."
            ) from None
        except ImportError as error:
            raise ClusterError(f"A worker cannot run geochange: {error}. Install it on every worker.") from None
        finally:
            future.release()


def _explain(error: BaseException, client: Client) -> str:
    if isinstance(error, KilledWorker):
        return "One block killed every worker that tried it. Give the workers more memory, or set a smaller --chunk."
    address = client.scheduler.address if client.scheduler else "the scheduler"
    return redact(f"Lost the connection to {address}, or it cancelled the job. Check the scheduler and run again.")


@contextmanager
def open_cluster(scheduler: str | None, observer: Observer) -> Iterator[Cluster | None]:
    """The cluster at an address or in a scheduler file, or else the active one, if there is any."""
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_connect(scheduler))
        else:
            try:
                client = default_client()
            except ValueError:
                client = None
        if client:
            _check_versions(client)
            observer.said(f"Dashboard: {client.dashboard_link}")
            if not client.nthreads():
                observer.said("The cluster has no workers yet. Waiting for one.")
        yield Cluster(client) if client else None


def _connect(scheduler: str) -> Client:
    is_file = Path(scheduler).is_absolute()
    if is_file and not Path(scheduler).is_file():  # dask would wait for it without end
        raise ClusterError(f"The scheduler file {scheduler} does not exist. Start `dask scheduler` first.")
    where = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ClusterError(
            redact(f"No dask scheduler answers at {scheduler}: {error}.\nCheck the address, and that it is running.")
        ) from None


def _check_versions(client: Client) -> None:
    def installed() -> str:  # a local function travels by value, so it runs where geochange is missing
        try:
            return f"geochange {__import__('geochange').__version__}"
        except Exception as error:
            return f"no working geochange ({error})"

    found = {f"The worker {address}": answer for address, answer in client.run(installed).items()}
    found["The scheduler"] = client.run_on_scheduler(installed)  # it unpickles the graph
    for who, answer in found.items():
        if answer != f"geochange {VERSION}":
            raise ClusterError(f"{who} has {answer}, but this is geochange {VERSION}.\nInstall the same version there.")
