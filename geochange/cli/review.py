"""The `review` command."""

import threading
from contextlib import suppress
from pathlib import Path

import click

from geochange.cli import display


@click.command()
@click.argument("job")
@click.option("--samples", type=click.Path(path_type=Path), help="Label these points from `geochange sample` instead.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The default is any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option("--overwrite", is_flag=True, help="Let Save replace outputs that geochange did not write.")
def review(job: str, samples: Path | None, port: int, no_browser: bool, overwrite: bool) -> None:
    """Correct a map with a few clicks, or label a sample, in a local page.

    JOB is a pipeline, or a mask that geochange wrote.

    \b
    Examples:
      geochange review burn.yaml
      geochange review change.tif --samples points.csv
    """
    import webbrowser

    from geochange.review.serving import reviewing

    with reviewing(job, samples=samples, port=port, overwrite=overwrite) as address, suppress(KeyboardInterrupt):
        display.say(address)
        display.say("Open that address, which only this machine can reach. Ctrl-C stops, and loses no click.", err=True)
        if not no_browser:
            webbrowser.open(address)
        threading.Event().wait()
