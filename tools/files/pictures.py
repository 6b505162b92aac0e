"""Photos and scanned pages: as small, upright pictures for a model, or as text by OCR."""

import base64
import io
from collections.abc import Sequence
from importlib.metadata import distribution
from statistics import median
from typing import Any

from PIL import Image, ImageOps

from tools.files.content import Page, UnreadableFile

MAX_PIXELS = 120_000_000
# Models scale a larger one down themselves.
SIDE_FOR_MODELS = 1_568
SIDE_FOR_OCR = 2_000
LEGIBLE_SCORE = 0.5
UPRIGHT_SCORE = 0.85

# Pillow knows many more, some by running other programs.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")

Image.MAX_IMAGE_PIXELS = None  # `_open` has its own limit


def read_picture(content: bytes) -> list[Page]:
    image: Any = _open(content)
    count = image.n_frames if image.format == "TIFF" else 1
    return [Page(number, "", is_scan=True) for number in range(1, count + 1)]


def encode_pages(content: bytes, is_pdf: bool, numbers: Sequence[int]) -> list[str]:
    """Each page as a JPEG without metadata, in base64."""
    encoded = []
    for number in numbers:
        image = _load(content, is_pdf, number, SIDE_FOR_MODELS)
        image.save(file := io.BytesIO(), "JPEG", quality=85)
        encoded.append(base64.b64encode(file.getvalue()).decode())
    return encoded


def recognize_pages(content: bytes, is_pdf: bool, numbers: Sequence[int]) -> list[str]:
    # Imported here, since it is an extra.
    from rapidocr import RapidOCR

    # The models are named, since RapidOCR would download one that it does not find.
    models = [each for each in distribution("rapidocr").files or () if each.suffix == ".onnx"]
    paths = {
        f"{step}.model_path": next(str(m.locate()) for m in models if f"_{step.lower()}_" in m.name)
        for step in ("Det", "Cls", "Rec")
    }
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": 1}
    engine = RapidOCR(params={"Global.use_cls": False, "Global.text_score": 0.0} | threads | paths)
    return [_recognize(engine, _load(content, is_pdf, each, SIDE_FOR_OCR)) for each in numbers]


def _open(content: bytes, number: int = 1) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    image.seek(number - 1)
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableFile(f"A picture may have {MAX_PIXELS:,} pixels. Make it smaller.")
    return image


def _load(content: bytes, is_pdf: bool, number: int, side: int) -> Image.Image:
    """Upright, on white, and no longer than `side`."""
    if is_pdf:
        # Imported here, since a photo does not need it.
        from tools.files.pdf_files import render_page

        return render_page(content, number, side).convert("RGB")
    image = _open(content, number)
    image.draft("RGB", (side, side))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits, which converting would clip to white
        image = image.convert("I").point(lambda level: level / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((side, side))
    paper = Image.new("RGB", image.size, "white")
    paper.paste(image, mask=image if image.mode == "RGBA" else None)
    return paper


def _recognize(engine: Any, image: Image.Image) -> str:
    """A page may lie on its side or upside down, so it is turned until it reads well."""
    words = _find_words(engine, image)
    stands = sum(not _is_level(box) for box, _, _ in words) * 2 > len(words)
    for angle in (90, 270) if stands else (180,):
        if _legibility(words) >= UPRIGHT_SCORE * sum(len(text) for _, text, _ in words):
            break
        turned = _find_words(engine, image.rotate(angle, expand=True))
        words = max(words, turned, key=_legibility)
    return _as_lines(words) if words else ""


def _find_words(engine: Any, image: Image.Image) -> list[Any]:
    """Each stretch of text as its corners, its letters, and how sure they are from 0 to 1."""
    found = engine(image)
    if not getattr(found, "txts", None):
        return []
    return list(zip(found.boxes, found.txts, found.scores, strict=True))


def _legibility(words: list[Any]) -> float:
    return sum(len(text) * score for box, text, score in words if _is_level(box))


def _is_level(box: Any) -> bool:
    width, height = box.max(axis=0) - box.min(axis=0)
    return bool(width * 1.5 > height)


def _as_lines(words: list[Any]) -> str:
    """What stands side by side is one line, as a table's row is, also if the page is askew."""
    slope = median((b[1][1] - b[0][1]) / max(b[1][0] - b[0][0], 1) for b, _, _ in words)
    placed = []
    for box, text, score in words:
        x, y = box.mean(axis=0)
        legible = text if score >= LEGIBLE_SCORE else "[illegible]"
        placed.append((y - slope * x, x, box[3][1] - box[0][1], legible))
    lines: list[list[Any]] = []
    for word in sorted(placed):
        if not lines or word[0] - lines[-1][0][0] > word[2] / 2:
            lines.append([])
        lines[-1].append(word)
    return "\n".join("  ".join(w[3] for w in sorted(line, key=lambda w: w[1])) for line in lines)
