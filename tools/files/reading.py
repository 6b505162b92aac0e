"""The one reader: any file as text by page, and its pages as pictures.

Parsers run in a process with caps on memory and time: a small file can take any amount of both.
"""

import base64
import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from core.db.fields import storable
from core.db.stored_files import FileRecord
from core.event_loop import release_database_connection
from core.processes import WATCH_SECONDS, OutOfMemory, OutOfTime, ProcessFailed, run_capped
from tools.files.content import Page, UnreadableFile
from tools.files.formats import Format, damaged, format_of
from tools.files.parsing import Source, encode_pages, parse, recognize_pages

MAX_SECONDS = 100
MAX_MEMORY_BYTES = 1_500_000_000
MAX_OCR_PAGES = 50
MAX_OCR_SECONDS_A_PAGE = 20
MAX_CACHED_CHARACTERS = 100_000_000
# Not for good, since a file may have run out of time only because the machine was busy.
REFUSAL_KEPT_SECONDS = 3600

Check = Callable[[], object] | None

_BY_OCR = "Read from a picture by OCR, which can mistake a character."
_NO_OCR = "This page is a picture, and was not read: OCR is not installed."
_PAST_OCR = f"This page is a picture, and was not read: OCR reads {MAX_OCR_PAGES} pages of a file."


@dataclass(frozen=True)
class Content:
    pages: list[Page]
    preview: dict[str, Any]

    @property
    def scanned_pages(self) -> list[int]:
        return [page.number for page in self.pages if page.is_scan and page.number]

    @property
    def unread_pages(self) -> list[Page]:
        """The pictures that OCR has not read."""
        return [page for page in self.pages if page.is_scan and page.note != _BY_OCR]

    @cached_property
    def text(self) -> str:
        """All of it, with each page's number and note in brackets."""
        pages = []
        for page in self.pages:
            labels = (f"Page {page.number}" * (len(self.pages) > 1), page.note)
            pages.append("".join(f"[{each}]\n" for each in labels if each) + page.text)
        return "\n\n".join(pages)


@dataclass(frozen=True)
class Picture:
    media_type: str
    content: bytes


def has_ocr() -> bool:
    return find_spec("rapidocr") is not None


def is_picture(name: str, media_type: str = "") -> bool:
    return format_of(name, media_type) == Format.PICTURE


def read_file(
    name: str,
    content: bytes,
    media_type: str = "",
    encoding: str = "",
    *,
    ocr: bool = True,
    check: Check = None,
) -> Content:
    """What a person sees in the file. Raises `UnreadableFile` with the cause.

    With `ocr`, pages that are pictures are read too, and a file of unread pictures is refused.
    `check` is called while the file is read, and may raise to stop that.
    """
    source = Source(name, content, media_type, encoding)
    key = (name, media_type, encoding, hashlib.sha256(content).digest())
    return _read(key, lambda: source, ocr, check)


def read_stored_file(
    file: FileRecord, encoding: str = "", *, ocr: bool = True, check: Check = None
) -> Content:
    """`read_file` for a stored one, which is fetched and parsed once for all its pages."""
    encoding = encoding or file.encoding
    return _read((file.pk, encoding), lambda: _source(file, encoding), ocr, check)


def read_source_text(file: FileRecord, encoding: str = "") -> str:
    """A text file's own characters, as an editor shows them: a web page with its tags."""
    encoding = encoding or file.encoding
    return _cache.get(("source", file.pk, encoding), lambda: _source(file, encoding).decode(), len)


def page_images(
    name: str,
    content: bytes,
    media_type: str = "",
    pages: Sequence[int] = (1,),
    *,
    check: Check = None,
) -> list[Picture]:
    """These pages of a PDF or picture: upright, scaled for a model, and without metadata."""
    source = Source(name or "The picture", content, media_type)
    encoded = _cache.get(
        ("images", name, media_type, hashlib.sha256(content).digest(), tuple(pages)),
        lambda: _run(encode_pages, source, list(pages), check=check),
        lambda made: sum(map(len, made)),
        check,
    )
    return [Picture("image/jpeg", base64.b64decode(each)) for each in encoded]


def _source(file: FileRecord, encoding: str) -> Source:
    return Source(file.name, file.read(), file.media_type, encoding, file.source_url)


def _read(key: Hashable, load: Callable[[], Source], ocr: bool, check: Check) -> Content:
    def weigh(content: Content) -> int:
        return 2 * sum(len(page.text) for page in content.pages)  # the pages, and `text`

    content = _cache.get(key, lambda: _parse(load(), check), weigh, check)
    if not ocr or not content.scanned_pages:
        return content
    if has_ocr():
        return _cache.get(("ocr", key), lambda: _recognize(load(), content, check), weigh, check)
    if all(page.is_scan or not page.text for page in content.pages):
        raise UnreadableFile(
            "The file is a scan or a picture. Reading it needs a model that can see, or OCR, "
            "which an operator adds by installing the ocr extra."
        )
    return content


def _parse(source: Source, check: Check) -> Content:
    # Plain text needs no parser, and so no process.
    parsed = parse(source) if source.format == Format.TEXT else _run(parse, source, check=check)
    pages = [Page(**each | {"text": storable(each["text"])}) for each in parsed["pages"]]
    noted = [replace(page, note=_NO_OCR) if page.is_scan else page for page in pages]
    return Content(noted, parsed["preview"])


def _recognize(source: Source, content: Content, check: Check) -> Content:
    numbers = content.scanned_pages[:MAX_OCR_PAGES]
    extra = MAX_OCR_SECONDS_A_PAGE * len(numbers)
    texts = _run(recognize_pages, source, numbers, extra_seconds=extra, check=check)
    found: dict[int | None, str] = dict(zip(numbers, texts, strict=True))
    pages = []
    for page in content.pages:
        if page.number in found:
            page = replace(page, text=found[page.number] or page.text, note=_BY_OCR)
        elif page.is_scan:
            page = replace(page, note=_PAST_OCR)
        pages.append(page)
    return Content(pages, content.preview)


def _run(
    function: Callable[..., Any],
    source: Source,
    *arguments: Any,
    extra_seconds: int = 0,
    check: Check,
) -> Any:
    caps: dict[str, Any] = {
        "seconds": MAX_SECONDS + extra_seconds,
        "memory_bytes": MAX_MEMORY_BYTES,
    }
    try:
        return run_capped(function, source, *arguments, check=check, **caps)
    except (OutOfTime, OutOfMemory) as reason:
        raise UnreadableFile(f"“{source.name}” is too much to read. {reason} Split it.") from None
    except ProcessFailed:
        raise damaged(source.name) from None


@dataclass(frozen=True)
class _Refusal:
    """Not the exception itself, whose traceback holds the file's content."""

    kind: type[UnreadableFile]
    message: str
    kept_until: float


class _Cache:
    """Keeps what was read or refused last, by weight. One caller makes it for all."""

    OVERHEAD = 100_000  # of an entry, with its preview

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._making: set[Hashable] = set()
        self._changed = threading.Condition()

    def get(
        self,
        key: Hashable,
        make: Callable[[], Any],
        weigh: Callable[[Any], int],
        check: Check = None,
    ) -> Any:
        while True:
            with self._changed:
                if key in self._kept:
                    self._kept.move_to_end(key)
                    if not isinstance(kept := self._kept[key][0], _Refusal):
                        return kept
                    if time.monotonic() < kept.kept_until:
                        raise kept.kind(kept.message)
                    del self._kept[key]
                if key not in self._making:
                    self._making.add(key)
                    break
                self._changed.wait(WATCH_SECONDS)
            release_database_connection()
            if check:
                check()
        try:
            made = make()
            self._keep(key, made, weigh(made) + self.OVERHEAD)
            return made
        except UnreadableFile as reason:
            until = time.monotonic() + REFUSAL_KEPT_SECONDS
            self._keep(key, _Refusal(type(reason), str(reason), until), self.OVERHEAD)
            raise
        finally:
            with self._changed:
                self._making.remove(key)
                self._changed.notify_all()

    def _keep(self, key: Hashable, made: Any, weight: int) -> None:
        with self._changed:
            total = weight + sum(each for _, each in self._kept.values())
            while self._kept and total > MAX_CACHED_CHARACTERS:
                total -= self._kept.popitem(last=False)[1][1]
            self._kept[key] = made, weight


_cache = _Cache()
