"""The demo's invoice as a text PDF, as a scan and as a photo."""

from functools import cache
from io import BytesIO
from pathlib import Path

import pinkfish.demo

FIELDS = {"invoice_number": "INV-2041", "purchase_order": "PO-48213", "total": 1284.5}
SCHEMA = {
    "type": "object",
    "properties": {
        "invoice_number": {"type": "string"},
        "purchase_order": {"type": "string"},
        "total": {"type": "number"},
    },
    "required": list(FIELDS),
}


def text_pdf():
    return (Path(pinkfish.demo.__file__).parent / "invoice.pdf").read_bytes()


@cache
def scan(pages=1):
    page = _picture().convert("L")
    return _saved(page, "PDF", save_all=True, append_images=[page] * (pages - 1))


@cache
def photo():
    """Askew, and stored on its side as phones do."""
    from PIL import Image

    exif = Image.Exif()
    exif[0x0112] = 6
    askew = _picture().rotate(1.5, Image.Resampling.BICUBIC, expand=True, fillcolor="#6b5b4b")
    return _saved(askew.rotate(90, expand=True), "JPEG", exif=exif)


def _picture():
    import pypdfium2

    return pypdfium2.PdfDocument(text_pdf())[0].render(scale=1.6).to_pil().convert("RGB")


def _saved(image, kind, **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()
