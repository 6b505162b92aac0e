"""Files as other programs save them, and what the reader makes of them."""

import io
import zipfile

from PIL import Image, ImageDraw, ImageFont

from tools.files.parsing import Source, parse


def text_of(name, content, **source):
    """Read in this process, which is quicker than the capped one."""
    return "\n\n".join(page["text"] for page in parse(Source(name, content, **source))["pages"])


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def saved(document, *arguments, **options):
    document.save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def with_part_changed(content, part, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in parts[part]
    return zipped(parts | {part: parts[part].replace(old.encode(), new.encode(), 1)})


def printed(*lines):
    """A picture of these lines."""
    image = Image.new("RGB", (760, 740), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text(
            (40, 40 + 60 * number), line, "black", ImageFont.load_default(32)
        )
    return image
