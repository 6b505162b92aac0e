"""What runs within the capped process: one file goes in, and its pages and preview come out.

Each format's module is imported when it is needed, since the process starts anew for each file.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tools.files.content import (
    Block,
    CellBudget,
    Document,
    Layout,
    Page,
    Paragraph,
    Spreadsheet,
    Table,
    UnreadableFile,
    as_text,
    shown,
)
from tools.files.encodings import declared_in_header, declared_in_markup, decode_text
from tools.files.formats import Format, check_not_foreign, damaged, format_of, suffix_of
from tools.files.preview import make_preview
from tools.files.tables import read_sheets

MAX_TEXT_CHARACTERS = 50_000_000


@dataclass(frozen=True)
class Source:
    name: str
    content: bytes
    media_type: str = ""
    encoding: str = ""
    address: str = ""  # of a page that was fetched

    @property
    def format(self) -> Format:
        return Format.PDF if self.content[:5] == b"%PDF-" else format_of(self.name, self.media_type)

    def decode(self) -> str:
        check_not_foreign(self.name)
        is_markup = self.format == Format.HTML or self.content.startswith(b"<?xml")
        encoding = self.encoding or (declared_in_markup(self.content) if is_markup else "")
        return decode_text(self.name, self.content, encoding)


def parse(source: Source) -> dict[str, Any]:
    """`pages` and `preview`, as JSON. Raises `UnreadableFile`, or anything if it is damaged."""
    pages, layout = _read(source)
    if sum(len(page.text) for page in pages) > MAX_TEXT_CHARACTERS:
        raise UnreadableFile(
            f"The file has more than {MAX_TEXT_CHARACTERS:,} characters. Split it."
        )
    # Whoever approves sending a web page must see its scripts and hidden text too.
    layout = source.decode() if source.format == Format.HTML else layout
    return {"pages": list(map(asdict, pages)), "preview": make_preview(layout)}


def encode_pages(source: Source, numbers: list[int]) -> list[str]:
    from tools.files import pictures

    return pictures.encode_pages(source.content, source.format == Format.PDF, numbers)


def recognize_pages(source: Source, numbers: list[int]) -> list[str]:
    from tools.files import pictures

    return pictures.recognize_pages(source.content, source.format == Format.PDF, numbers)


def _read(source: Source) -> tuple[list[Page], Layout]:
    if source.format == Format.SLIDES:
        from tools.files.slides import read_slides

        slides = read_slides(source.content)
        pages = [Page(number, as_text(slide)) for number, slide in enumerate(slides, 1)]
        return pages, Document([block for slide in slides for block in slide.blocks])
    if source.format == Format.PDF:
        from tools.files.pdf_files import read_pdf

        pages = list(read_pdf(source.content))
        return pages, "\n\n".join(
            (page.text or "[This page is a picture.]" * page.is_scan)
            + "\n[This page also has a picture.]" * bool(page.note)
            for page in pages
        )
    if source.format == Format.PICTURE:
        from tools.files.pictures import read_picture

        return read_picture(source.content), "[This is a picture.]"
    layout = _read_unpaged(source)
    return [Page(None, as_text(layout))], layout


def _read_unpaged(source: Source) -> Layout:
    match source.format:
        case Format.WORD:
            from tools.files.documents import read_word

            return read_word(source.content)
        case Format.HTML:
            from tools.files.web_pages import read_web_page

            return read_web_page(source.decode(), source.address)
        case Format.MAIL:
            return _read_mail(source)
        case Format.CSV | Format.WORKBOOK:
            return _read_spreadsheet(source)
        case _:
            return source.decode()


def _read_spreadsheet(source: Source) -> Spreadsheet:
    suffix = suffix_of(source.name, source.media_type)
    name = source.name if source.name.lower().endswith(suffix) else source.name + suffix
    budget, tables = CellBudget(), []
    with tempfile.NamedTemporaryFile() as file:
        (path := Path(file.name)).write_bytes(source.content)
        for sheet in read_sheets(path, name, source.encoding, strict=False):
            if rows := budget.trim_rows([*map(shown, cells)] for _, cells in sheet.rows):
                tables.append(Table(rows, sheet.name + " (hidden)" * sheet.is_hidden))
    return Spreadsheet(tables)


def _read_mail(source: Source) -> Document:
    from email import message_from_bytes, policy

    mail = message_from_bytes(source.content.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
    if not mail.keys():
        raise damaged(source.name)
    return Document(list(_mail_blocks(mail, source)))


def _mail_blocks(part: Any, mail: Source) -> Iterator[Block]:
    """The headers, the text and each attachment, in the order that a mail program shows them."""
    names = ("From", "To", "Cc", "Date", "Subject")
    if headers := [f"{name}: {part[name]}" for name in names if part[name]]:
        yield Paragraph("\n".join(headers))
    if part.is_multipart():
        children = part.get_payload()
        if part.get_content_subtype() == "alternative":  # the last is the richest
            bodies = [each for each in children if each.get_content_type() != "text/calendar"]
            children = bodies[-1:] + [each for each in children if each not in bodies]
        for child in children:
            yield from _mail_blocks(child, mail)
        return
    name, media_type = part.get_filename(), part.get_content_type()
    encoding = declared_in_header(str(part.get("Content-Type", "")))
    is_body = not name and media_type in ("text/plain", "text/html")
    content = part.get_payload(decode=True) or b""
    if is_body:
        body = Source("the mail's text", content, media_type, mail.encoding or encoding)
        yield from _as_blocks(_read_unpaged(body))
        return
    attachment = Source(name or "attachment", content, media_type, encoding or mail.encoding)
    yield Paragraph(f"Attachment: {attachment.name}", heading=1)
    try:
        yield from _as_blocks(_read(attachment)[1])
    except MemoryError:
        raise
    except Exception as error:
        reason = error if isinstance(error, UnreadableFile) else damaged(attachment.name)
        yield Paragraph(f"[Not read. {reason}]")


def _as_blocks(layout: Layout) -> list[Block]:
    if isinstance(layout, Document):
        return layout.blocks
    return [Paragraph(as_text(layout).replace("\r\n", "\n").strip())]
