"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language: str, page: str | None = None) -> list[str]:
    """The fenced blocks of one page, such as "docs/reference/cache.md", or else of all."""
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    pages = [ROOT / page] if page else PAGES
    return [block for each in pages for block in fence.findall(each.read_text())]
