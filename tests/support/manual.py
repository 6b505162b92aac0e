"""README.md and docs/, read as Markdown."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["importlinter"]["root_packages"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples():
    return [
        Example(page.name, token.map[0] + 1, token.info, token.content)
        for page in PAGES
        for token in _tokens(page)
        if token.type in ("fence", "code_block")
    ]


def links(page):
    """The addresses of its links and images."""
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [each.attrs[name] for each in inline for name in ("href", "src") if name in each.attrs]


def code_spans(page):
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [each.content for each in inline if each.type == "code_inline"]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    headings = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    texts = ("".join(child.content for child in each.children) for each in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}
