"""Running passes on a dask.distributed cluster."""

from __future__ import annotations

import asyncio
import itertools
import json
import queue
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, Security, default_client, get_worker, rpc

from geochange.config.secrets import redact
from geochange.engine.runners import Consume, Runner, Threads
from geochange.engine.tasks import CUT, Graph, Task, culled
from geochange.errors import ClusterError, InputError
from geochange.version import VERSION

_CONNECT_SECONDS = 6
_PATIENCE_SECONDS = 1.0  # without a result, before asking whether there is still anyone to wait for
_TASKS_PER_THREAD = 4  # in flight, of those whose results are bulky and wait for the client


class Cluster(Runner):
    """A pass is handed over whole, so that a cluster that adapts sees how much there is to do.

    What a later pass needs stays on the workers, as futures.
    """

    block_bytes = 64 << 20

    def __init__(self, client: Client, local: Threads) -> None:
        super().__init__(local.observer)
        self._client, self._local = client, local
        self._address = redact(str(getattr(client.scheduler, "address", "its address")))
        self._checked: set[str] = set()
        self._is_empty = False

    @property
    def threads(self) -> int:
        """Workers come and go, so each call asks again, and checks those that are new."""
        with self._connected():
            workers = self._client.nthreads()
            if new := sorted(workers.keys() - self._checked):
                self._checked.update(new)
                for address, answer in self._client.run(_probe(), workers=new, on_error="ignore").items():
                    _refuse_other_version(f"The worker {address}", answer)
        was_empty, self._is_empty = self._is_empty, not workers
        if self._is_empty and not was_empty:
            self._local.observer.said(f"The cluster at {self._address} has no workers. Waiting for one; Ctrl-C stops.")
        return max(1, sum(workers.values()))

    def check(self) -> None:
        """Show the dashboard, and make sure that the scheduler and a worker can run this geochange."""
        with self._connected():
            with suppress(KeyError):  # a scheduler need not have one
                self._local.observer.said(f"Dashboard: {self._client.dashboard_link}")
            _ = self.threads
            _refuse_other_version("The scheduler", self._client.run_on_scheduler(_probe()))  # it unpickles the graph
            if not self._is_empty:
                return
            # A cluster that adapts starts workers only once it has a task.
            ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
            first = self._client.submit(_probe(), pure=False)
        first.add_done_callback(ended.put)
        _refuse_other_version("A worker", self._result(self._next(ended)))

    def _run(self, tasks: Sequence[Task], consume: Consume, bulky: bool) -> None:
        here = Graph()
        for task in tasks:
            here.add(task)
        if all(task.needs and not task.reads for task in here.keys):  # all that they start from is in this process
            return self._local.unwatched().run("", tasks, consume)
        if bulky:
            self._submit([], lineage_of=tasks)
        waiting, unsent, most = iter(tasks), len(tasks), 0
        running: set[Future[Any]] = set()
        ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        try:
            while unsent or running:
                if unsent and len(running) <= most // 2:
                    most = _TASKS_PER_THREAD * max(self.threads, 2) if bulky else unsent
                    batch = list(itertools.islice(waiting, max(most - len(running), 1)))
                    for future in self._submit(batch, is_whole_pass=not bulky):
                        running.add(future)
                        future.add_done_callback(ended.put)
                    unsent -= len(batch)
                running.remove(future := self._next(ended))
                consume(self._result(future))
        except BaseException:
            for task in filter(self._kept, here.keys):  # or the cluster would go on making them
                task.kept.release()
                task.kept = None
            raise
        finally:
            for future in running:
                future.release()

    def _kept(self, task: Task) -> Future[Any] | None:
        is_ours = isinstance(task.kept, Future) and task.kept.client is self._client and not task.kept.cancelled()
        return task.kept if is_ours else None

    def _submit(
        self, tasks: Sequence[Task], lineage_of: Sequence[Task] = (), is_whole_pass: bool = False
    ) -> list[Future[Any]]:
        """The facts of `tasks`. Whatever they or `lineage_of` need that is worth keeping gets its future too."""
        graph = Graph(self._kept)
        keys = [graph.then(task, attrgetter("facts")) for task in tasks]
        for task in lineage_of:
            graph.add(task)
        lasting = [task for task in graph.keys if task.keep]
        if not (keys := keys + [graph.keys[task] for task in lasting]):
            return []
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # an array in memory has no other way to go
            # A cluster grows by the tasks that could run now, so none may wait long for its part of a kept result.
            cuts = [key for task, key in graph.keys.items() if task.name == CUT and all(map(self._kept, task.needs))]
            if cuts and is_whole_pass:
                graph.dask |= zip(
                    cuts, self._client.get(culled(graph.dask, cuts), cuts, sync=False, priority=1), strict=True
                )
            futures: list[Future[Any]] = self._client.get(culled(graph.dask, keys), keys, sync=False)
        for task, future in zip(lasting, futures[len(tasks) :], strict=True):
            task.kept = future
        return futures[: len(tasks)]

    def _next(self, ended: queue.SimpleQueue[Future[Any]]) -> Future[Any]:
        while True:
            with suppress(queue.Empty):
                return ended.get(timeout=_PATIENCE_SECONDS)
            self._keep_waiting()

    def _keep_waiting(self) -> None:
        self._refuse_stopped()
        _ = self.threads

    def _result(self, future: Future[Any]) -> Any:
        """Not `future.result()`: if the result died with the last worker, that would wait in silence, past `stop`."""
        with ExitStack() as stack, self._connected():
            stack.callback(future.release)
            self._refuse_stopped()
            gathering = self._client.gather(future, asynchronous=True)
            fetched = asyncio.run_coroutine_threadsafe(gathering, self._client.loop.asyncio_loop)  # type: ignore[union-attr]
            stack.callback(fetched.cancel)
            while not wait([fetched], _PATIENCE_SECONDS).done:
                self._keep_waiting()
            if future.status != "error":
                return fetched.result()
            error = future.exception()
        if isinstance(error, InputError | OSError) or type(error) is Exception:  # dask's stand-in for GDAL's errors
            raise InputError(f"On a worker: {error}\nEvery worker must be able to read the inputs at that path.")
        if isinstance(error, ImportError):
            raise ClusterError(f"A worker cannot run geochange: {error}. Install it on every worker.")
        if isinstance(error, RuntimeError) and "deserializ" in str(error):
            raise ClusterError(
                f"The scheduler at {self._address} cannot load the job: {error.__cause__ or 'see its log'}.\n"
                "Give it the same geochange and libraries as here, and restart it."
            )
        if isinstance(error, KilledWorker):
            raise ClusterError(
                f"Every worker that tried one block died; the last was {error.last_worker.address}. See its log.\n"
                "Give the workers more memory or set a smaller --chunk, and check that each has geochange."
            )
        raise error

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = ClusterError(
            f"Lost the scheduler at {self._address}, or it cancelled the job. Check that it is running, and run again."
        )
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (OSError, CancelledError):
            raise lost from None
        except Exception:
            if self._client.status != "running":  # a client that is closing fails in many ways
                raise lost from None
            raise


@contextmanager
def open_cluster(scheduler: str | None, local: Threads) -> Iterator[Cluster | None]:
    """The cluster at an address or in a scheduler file, or else the active one, if there is any."""
    with ExitStack() as stack:
        client = stack.enter_context(_connect(scheduler)) if scheduler else _active_client()
        cluster = Cluster(client, local) if client else None
        if cluster:
            cluster.check()
        yield cluster


def _active_client() -> Client | None:
    with suppress(ValueError):
        get_worker()
        return None  # a task that waited for other tasks could hold the only thread that might run them
    with suppress(ValueError):
        client: Client = default_client()
        return None if client.asynchronous else client
    return None


def _connect(scheduler: str) -> Client:
    address = _address_in(Path(scheduler)) if Path(scheduler).is_absolute() else scheduler
    try:
        with ThreadPoolExecutor(1) as pool:  # a notebook's own thread already runs an event loop
            pool.submit(asyncio.run, _greet(address)).result()
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # whatever listens at a wrong port can answer anything
        where = address if address == scheduler else f"{address} (from {scheduler})"
        cause = str(error)[:200] or f"nothing came in {_CONNECT_SECONDS} seconds"
        raise ClusterError(
            redact(f"No dask scheduler answers at {where}: {cause}.\nCheck the address, and that it is running.")
        ) from None


async def _greet(address: str) -> None:
    """A `Client` waits without end for a port that takes the connection and stays silent, such as the dashboard's."""
    security = Security().get_connection_args("client")
    async with asyncio.timeout(_CONNECT_SECONDS), rpc(address, connection_args=security) as other:
        if (kind := (await other.identity())["type"]) in ("Worker", "Nanny"):
            raise ValueError(f"that is a {kind.lower()}")


def _address_in(file: Path) -> str:
    """Read here, since dask waits without end for a file that is missing."""
    try:
        return str(json.loads(file.read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it holds no address"
        raise ClusterError(
            f"Cannot use the scheduler file {file}: {cause}.\nStart `dask scheduler --scheduler-file {file}` first."
        ) from None


def _probe() -> Callable[[], str]:
    expected = VERSION

    def installed() -> str:  # a local function travels by value, so it runs where geochange is missing
        try:
            if (version := __import__("geochange").__version__) == expected:
                __import__("geochange.engine.classifying")  # and with it every library that a task needs
            return f"geochange {version}"
        except Exception as error:
            return f"no working geochange ({error})"

    return installed


def _refuse_other_version(who: str, answer: str) -> None:
    if answer != f"geochange {VERSION}":
        raise ClusterError(f"{who} has {answer}, but this is geochange {VERSION}.\nInstall the same version there.")
