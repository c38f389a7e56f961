"""Markdown formatting for data cards, the Dagster UI and the generated docs."""

import re
from collections.abc import Iterable, Sequence


def escape_markdown(value: object) -> str:
    """Return `value` as one line of literal text, which cannot form a link, an image, a tag or a heading."""
    one_line = " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<]", r"\\\g<0>", one_line)


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        cells = (str(cell).replace("|", "\\|") for cell in row)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
