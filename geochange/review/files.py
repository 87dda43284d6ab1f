"""The small text files of a review, each replaced whole or not at all."""

import shutil
from pathlib import Path

from geochange.outputs.staging import Staging


def draft_text(staging: Staging, path: Path, text: str) -> None:
    staging.draft(path).write_text(text, encoding="utf-8", newline="")
    if path.exists():
        shutil.copymode(path, staging.draft(path))


def replace_text(path: Path, text: str) -> None:
    """It is on the disk when this returns. A link stays a link."""
    with Staging([path := path.resolve()], inputs=(), overwrite=True) as staging:
        draft_text(staging, path, text)
        staging.commit()
