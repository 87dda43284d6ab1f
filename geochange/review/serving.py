"""A whole review, from the file that was named to the server that is stopped."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geochange.engine.runners import Threads
from geochange.engine.tasks import single_threaded
from geochange.review.correcting import Correcting
from geochange.review.labelling import Labelling
from geochange.review.server import Server
from geochange.review.subject import open_subject
from geochange.workflow.faults import explained


@contextmanager
def reviewing(name: str, *, samples: Path | None = None, port: int = 0, overwrite: bool = False) -> Iterator[str]:
    """Serves the page while the block lasts, and gives its address. Views are made here, even if runs use a cluster."""
    subject = open_subject(name, any_layer=samples is not None)
    runner = Threads(subject.job.compute.workers)
    with Server(port) as server, single_threaded:
        with explained():
            session = Labelling(subject, runner, samples) if samples else Correcting(subject, runner, overwrite)
        server.offer(session)
        session.background.start()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.address
        finally:
            server.shutdown()
            runner.stop()
            session.background.close()
