"""Tables of results, and their places in a docs page."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def replace_sections(page: Path, sections: Mapping[str, str]) -> None:
    """Each goes between `<!-- name -->` and `<!-- end of name -->`."""
    text = page.read_text("utf-8")
    for name, section in sections.items():
        start, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
        text = re.sub(f"{start}.*{end}", f"{start}\n{section}\n{end}", text, flags=re.DOTALL)
    page.write_text(text, "utf-8")
