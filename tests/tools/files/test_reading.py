"""The reader's process and cache, PDFs, scans and photos."""

import io
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter, Transformation
from pypdf.generic import DictionaryObject, NameObject, RectangleObject, TextStringObject

from tests.support.files import printed, saved, text_of, with_part_changed
from tests.support.resources import pdf
from tools.files import parsing, pdf_files, pictures, reading
from tools.files.content import UnreadableFile
from tools.files.reading import page_images, read_file

ORIENTATION = 0x0112


def joined(*files):
    writer = PdfWriter()
    for each in files:
        writer.append(io.BytesIO(each))
    writer.write(file := io.BytesIO())
    return file.getvalue()


def test_a_file_is_parsed_once_for_all_who_ask(monkeypatch):
    started, run = [], reading.run_capped
    monkeypatch.setattr(reading, "run_capped", lambda *a, **k: started.append(1) or run(*a, **k))
    content = pdf("Asked for", "by eight at once")
    with ThreadPoolExecutor(8) as pool:
        texts = set(pool.map(lambda _: read_file("a.pdf", content).text, range(8)))
    assert (texts, started) == ({"[Page 1]\nAsked for\n\n[Page 2]\nby eight at once"}, [1])


@pytest.mark.parametrize(("seconds", "times"), [(3600, 1), (0, 2)])
def test_a_refusal_is_remembered_for_a_while(monkeypatch, seconds, times):
    started, run = [], reading.run_capped
    monkeypatch.setattr(reading, "run_capped", lambda *a, **k: started.append(1) or run(*a, **k))
    monkeypatch.setattr(reading, "MAX_SECONDS", 0)
    monkeypatch.setattr(reading, "REFUSAL_KEPT_SECONDS", seconds)
    content = pdf(f"Too slow, and kept for {seconds} s")
    for _ in range(2):
        with pytest.raises(UnreadableFile, match="more than 0 s"):
            read_file("a.pdf", content)
    assert len(started) == times


def test_a_page_of_text_says_that_it_has_a_picture_and_how_to_look_at_it():
    writer = PdfWriter(clone_from=io.BytesIO(pdf("A bullet", "A chart")))
    [picture] = PdfReader(io.BytesIO(saved(printed("Sales"), "PDF"))).pages
    for page, scale in zip(writer.pages, (0.01, 0.3), strict=True):
        page.merge_transformed_page(picture, Transformation().scale(scale))
    writer.write(file := io.BytesIO())
    assert read_file("a.pdf", file.getvalue()).text == (
        "[Page 1]\nA bullet\n\n[Page 2]\n[This page also has a picture, which is not in its text. "
        "To look at it, read the file with page_image=2.]\nA chart"
    )


def test_a_document_of_countless_empty_paragraphs_is_refused():
    empty = "<w:body>" + "<w:p/>" * 100_001
    content = with_part_changed(saved(docx.Document()), "word/document.xml", "<w:body>", empty)
    with pytest.raises(UnreadableFile, match="100,000 paragraphs"):
        read_file("a.docx", content)


def test_a_power_in_a_pdf_is_not_another_digit():
    assert text_of("a.pdf", pdf("106 or 10) Tj /F1 8 Tf 5 Ts (6")) == "106 or 10⁶"


def test_what_was_typed_into_a_pdf_form_is_read():
    writer = PdfWriter(io.BytesIO(pdf("Name:")), incremental=True)
    entries = {"Subtype": NameObject("/Widget"), "FT": NameObject("/Tx")}
    entries |= {"T": TextStringObject("name"), "V": TextStringObject("Acme Ltd")}
    entries |= {
        "DA": TextStringObject("/Helv 12 Tf"),
        "Rect": RectangleObject((120, 710, 300, 735)),
    }
    field = DictionaryObject({NameObject(f"/{key}"): each for key, each in entries.items()})
    writer.add_annotation(0, field)
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject(
        {NameObject("/Fields"): writer.pages[0]["/Annots"]}
    )
    writer.write(file := io.BytesIO())
    assert "Acme Ltd" in text_of("a.pdf", file.getvalue())


@pytest.mark.parametrize(
    ("module", "limit", "name", "content"),
    [
        (pdf_files, "MAX_PAGES", "a.pdf", pdf("One", "Two")),
        (pictures, "MAX_PIXELS", "a.png", saved(Image.new("L", (2, 1)), "PNG")),
        (parsing, "MAX_TEXT_CHARACTERS", "a.txt", b"ab"),
    ],
    ids=["pages", "pixels", "characters"],
)
def test_a_file_past_a_limit_is_refused(monkeypatch, module, limit, name, content):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(UnreadableFile, match=r" 1 (pages|pixels|characters)"):
        text_of(name, content)


def test_without_ocr_a_scan_is_refused_and_a_scanned_page_is_marked(monkeypatch):
    monkeypatch.setattr(reading, "has_ocr", lambda: False)
    scan = saved(printed("Signed"), "PDF")
    with pytest.raises(UnreadableFile, match="installing the ocr extra"):
        read_file("scan.pdf", scan)
    mixed = read_file("mixed.pdf", content := joined(pdf("Terms"), scan))
    assert mixed.scanned_pages == [2]
    assert "[Page 2]\n[This page is a picture, and was not read" in mixed.text
    [picture] = page_images("mixed.pdf", content, pages=[2])
    assert Image.open(io.BytesIO(picture.content)).width == pictures.SIDE_FOR_MODELS


def test_a_photo_goes_to_a_model_upright_small_and_without_its_metadata():
    (exif := Image.Exif())[ORIENTATION] = 6
    photo = saved(Image.new("RGB", (3_136, 200)), "JPEG", exif=exif)
    [picture] = page_images("photo.jpg", photo)
    image = Image.open(io.BytesIO(picture.content))
    assert (picture.media_type, image.size, dict(image.getexif())) == (
        "image/jpeg",
        (100, 1_568),
        {},
    )


@pytest.mark.peers
def test_ocr_reads_a_scanned_page_that_is_upside_down_and_marks_those_past_its_limit(monkeypatch):
    monkeypatch.setattr(reading, "MAX_OCR_PAGES", 1)
    scan = saved(printed("Invoice INV-2041", "Total due 1,284.50").rotate(180), "PDF")
    content = read_file("a.pdf", joined(pdf("Cover"), scan, scan))
    assert [each.text for each in content.pages] == [
        *("Cover", "Invoice INV-2041\nTotal due 1,284.50", "")
    ]
    assert [each.number for each in content.unread_pages] == [3]
