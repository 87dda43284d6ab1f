"""Markdown tables, and their place in docs/performance.md."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"


def shown(rows: Iterable[Sequence[object]]) -> str:
    """The table, whose first row is its heading. Each row is printed as soon as it is measured."""
    lines = [""]
    for cells in rows:
        line = "| " + " | ".join(map(str, cells)) + " |\n" + ("|---" * len(cells) + "|\n") * (lines == [""])
        print("\n" * (lines == [""]) + line, end="", flush=True)
        lines.append(line)
    return "".join(lines)


def write(table: str) -> None:
    """In place of the page's table that has the same heading."""
    heading = table.partition("\n")[0]
    text, count = re.subn(rf"^{re.escape(heading)}\n(\|.*\n)+", lambda _: table, PAGE.read_text("utf-8"), flags=re.M)
    if count != 1:
        raise SystemExit(f"{PAGE} has {count} tables that begin with {heading}")
    PAGE.write_text(text, "utf-8")
