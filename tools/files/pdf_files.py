"""A PDF's text by page, and pictures of its pages."""

import ctypes
import re
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tools.files.content import Page, UnreadableFile, subscript, superscript

MAX_PAGES = 2_000
# A scanner's stamp or a page number does not make a picture into text.
STAMP_CHARACTERS = 200
# In square points. Less than this on a page is a bullet or a rule.
SMALLEST_PICTURE = 24 * 24
HAS_PICTURE = (
    "This page also has a picture, which is not in its text. "
    "To look at it, read the file with page_image={}."
)

_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_NUMBER = re.compile(r"\d[-\u2212]?\d+")


def read_pdf(content: bytes) -> Iterator[Page]:
    document = _open(content)
    if len(document) > MAX_PAGES:
        raise UnreadableFile(f"A document may have {MAX_PAGES:,} pages. Split it.")
    for index in range(len(document)):
        page = document[index]
        if raw.FPDFPage_GetAnnotCount(page):
            # What was typed into a form becomes part of the page's text.
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            page.close()
            page = document[index]
        text = _text(page.get_textpage())
        # A font may not say which letters its shapes are.
        if len(_UNMAPPED.findall(text)) * 5 > len(text):
            text = ""
        area = _area_of_pictures(page) if text else 0
        is_scan = _is_scan(page, text, area)
        note = HAS_PICTURE.format(index + 1) if area >= SMALLEST_PICTURE and not is_scan else ""
        yield Page(index + 1, text, is_scan, note)
        page.close()


def render_page(content: bytes, number: int, side: int) -> Any:
    """A Pillow image whose longer side has `side` pixels."""
    page = _open(content)[number - 1]
    return page.render(scale=(side - 0.5) / max(page.get_size())).to_pil()


def _open(content: bytes) -> Any:
    document = pdfium.PdfDocument(content)
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise UnreadableFile("The PDF is a form that only Adobe Reader shows. Print it to a PDF.")
    document.init_forms()
    return document


def _text(page: Any) -> str:
    def mark_shifts(number: re.Match[str]) -> str:
        """10⁶ and 106 are the same characters, at other heights."""
        first, *others = (_height(page, at) for at in range(*number.span()))
        size = _size(page, number.start())
        at = next((at for at, y in enumerate(others, 1) if abs(y - first) > size / 6), None)
        if at is None or _size(page, number.start() + at) > size * 0.9:
            return number[0]
        shift = superscript if others[at - 1] > first else subscript
        return number[0][:at] + shift(number[0][at:])

    def mark_if_uneven(number: re.Match[str]) -> str:
        is_level = _height(page, number.start()) == _height(page, number.end() - 1)
        return number[0] if is_level else mark_shifts(number)

    text = _NUMBER.sub(mark_if_uneven, page.get_text_range(errors="replace"))
    # PDFium puts this for a hyphen at the end of a line.
    return re.sub("[\x02\ufffe]", "-", text).replace("\r\n", "\n").strip()


def _height(page: Any, at: int) -> float:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(page, raw.FPDFText_GetCharIndexFromTextIndex(page, at), x, y)
    return y.value


def _size(page: Any, at: int) -> float:
    index = max(raw.FPDFText_GetCharIndexFromTextIndex(page, at), 0)
    _, bottom, _, top = page.get_charbox(index, loose=True)
    return top - bottom


def _is_scan(page: Any, text: str, area_of_pictures: float) -> bool:
    if not text:
        return raw.FPDFPage_CountObjects(page) > 0
    is_covered = area_of_pictures > page.get_width() * page.get_height() / 2
    return len(text) <= STAMP_CHARACTERS and is_covered


def _area_of_pictures(page: Any) -> float:
    area = 0.0
    for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = _bounds_on_page(each)
        area += (right - left) * (top - bottom)
    return area


def _bounds_on_page(thing: Any) -> tuple[float, float, float, float]:
    bounds = thing.get_bounds()
    while thing := thing.container:
        bounds = thing.get_matrix().on_rect(*bounds)
    return bounds
