"""A document's text, page by page. Headings come as in Markdown."""

import errno
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from typing import Any

from core.errors import Refused
from tools.files.content import UnreadableFile, as_text
from tools.files.reading import read_file

SUFFIXES = (".pdf", ".docx", ".md", ".markdown", ".html", ".htm", ".txt")
MAX_PAGES = 2_000
MAX_CHARACTERS = 5_000_000
MAX_PDF_SECONDS = 100
MAX_PDF_MEMORY_BYTES = 1_500_000_000

_HEADINGS = {"title", "h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = {"script", "style", "template", "noscript", "svg"}
_BLOCKS = """
    address article aside blockquote br dd div dl dt figcaption footer form header hr li main nav
    ol p pre section table tr ul
""".split()  # noqa: SIM905

Page = tuple[int | None, str]  # only a PDF's pages have numbers


def check_format(name: str) -> None:
    if _suffix(name) not in SUFFIXES:
        raise Refused(f"“{name}” is not a PDF, Word (.docx), Markdown, HTML or text (.txt) file.")


def is_pdf(name: str) -> bool:
    return _suffix(name) == ".pdf"


def extract_pages(name: str, content: bytes) -> list[Page]:
    if is_pdf(name):
        return list(enumerate(pdf_pages(content), 1))
    text = as_text(read_file(name, "", content))
    if _suffix(name) in (".html", ".htm"):
        text = _VisibleText.of(text)
    _check_length([text])
    return [(None, text)]


def pdf_pages(content: bytes) -> list[str]:
    program = str(Path(__file__).with_name("pdf.py"))
    limits = MAX_PAGES, MAX_CHARACTERS, MAX_PDF_MEMORY_BYTES
    try:
        answer = subprocess.run(  # noqa: S603
            [sys.executable, "-P", program, *map(str, limits)],
            input=content,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            timeout=MAX_PDF_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise UnreadableFile(
            f"The PDF took more than {MAX_PDF_SECONDS} s to read. Split it."
        ) from None
    except subprocess.CalledProcessError as failure:
        if failure.returncode == errno.ENOMEM:
            raise UnreadableFile(
                f"The PDF needs more than {MAX_PDF_MEMORY_BYTES // 10**6:,} MB of memory. Split it."
            ) from None
        raise UnreadableFile(
            "The file is damaged, protected by a password, or not a PDF."
        ) from None
    pages = json.loads(answer.stdout)
    _check_length(pages)
    if not any(map(str.strip, pages)):
        raise UnreadableFile("The PDF has no text. If it is a scan, run it through OCR first.")
    return pages


def _check_length(pages: list[str]) -> None:
    if len(pages) > MAX_PAGES or sum(map(len, pages)) > MAX_CHARACTERS:
        raise UnreadableFile(
            f"A document may have {MAX_PAGES:,} pages and {MAX_CHARACTERS:,} characters. Split it."
        )


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[list[str]] = [[]]
        self._hidden_by = ""

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        return "\n\n".join(filter(None, (" ".join("".join(x).split()) for x in parser._lines)))

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        if self._hidden_by:
            return
        if tag in _UNSEEN:
            self._hidden_by = tag
        elif tag in _HEADINGS or tag in _BLOCKS:
            self._lines.append(["# "] if tag in _HEADINGS else [])
        elif tag in ("td", "th") and any(map(str.strip, self._lines[-1][-3:])):
            self._lines[-1].append(" | ")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_by:
            self._hidden_by = ""
        elif tag in _HEADINGS or tag in _BLOCKS:
            self._lines.append([])

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._lines[-1].append(data)
