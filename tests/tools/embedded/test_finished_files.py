import datetime
import io

import docx
import openpyxl
import pptx
import pytest
from PIL import Image

from core.errors import Refused
from tools.artifacts import save_artifact
from tools.files.writing.formats import make_file
from tools.models import Artifact

WRITE = "artifacts_write_artifact"
TABLE = "| Region | Sales |\n|---|---|\n| North | $1,200.50 |\n"


def workbook(text=None, rows=None):
    return openpyxl.load_workbook(io.BytesIO(make_file("a.xlsx", text, rows)[0]))


def test_csv_content_gives_real_numbers_and_dates_and_text_stays_text():
    sheet = workbook(
        "zip,n,price,share,day,either,version,note\n"
        '01067,"1,500",$5.00,7.5%,31/01/2024,01/02/24,1.10,=1+1\n'
        "10115,-2,$120.00,10%,01/02/2024,n/a,1.9,<r><t>x</t></r>"
    ).active
    day = datetime.datetime(2024, 2, 1)
    assert [cell.value for cell in sheet[2]][:4] == ["01067", 1500, 5, 0.075]
    assert [cell.value for cell in sheet[3]][4:] == [day, "n/a", "1.9", "<r><t>x</t></r>"]
    assert "".join(cell.data_type for cell in sheet[2]) == "snnnddss"
    assert [cell.number_format for cell in sheet[2]][1:4] == ["#,##0", '"$"0.00', "0.0%"]
    assert sheet.column_dimensions["H"].width > sheet.column_dimensions["A"].width


def test_each_markdown_table_is_a_sheet_named_by_its_heading():
    book = workbook(f"# Report\n\n## Q1/Q2\n{TABLE}\n## q1 q2\n{TABLE}")
    assert book.sheetnames == ["Q1 Q2", "q1 q2 (2)"]
    assert list(book.worksheets[1].values) == [("Region", "Sales"), ("North", 1200.5)]
    assert list(workbook(f"Before tax.\n\n{TABLE}")["Notes"].values) == [("Before tax.",)]
    with pytest.raises(Refused, match="holds one table"):
        make_file("a.csv", f"{TABLE}\n| Other |\n|---|\n| 1 |")


@pytest.fixture
def picture(context):
    Image.new("RGB", (3000, 1000), "pink").save(file := io.BytesIO(), "PNG")
    save_artifact(context.member, context.scope, "my chart.png", file.getvalue())
    return "![Sales](my chart.png)"


def test_a_document_has_its_tables_pictures_and_lists_that_count_anew(use, picture):
    use(WRITE, name="a.docx", content=f"{picture}\n\n{TABLE}\n1. a\n2. b\n\nThen\n\n7. c")
    document = docx.Document(io.BytesIO(Artifact.objects.last().read()))
    assert document.inline_shapes[0].width.inches == pytest.approx(6.5)
    assert [cell.text for cell in document.tables[0].rows[1].cells] == ["North", "$1,200.50"]
    text = use("artifacts_read_artifact", artifact="a.docx")["text"]
    assert "2. b" in text and "7. c" in text


def test_slides_have_tables_and_pictures_and_nothing_runs_off_them(use, picture):
    rows = "".join(f"| r{n} | {n} |\n" for n in range(30))
    use(
        WRITE,
        name="a.pptx",
        content=f"# Q1\n\n## Chart\n- Up\n\n{picture}\n\n## All\n{TABLE}{rows}",
    )
    deck = pptx.Presentation(io.BytesIO(Artifact.objects.last().read()))
    assert [each.shapes.title.text for each in deck.slides] == ["Q1", "Chart", "All", "All", "All"]
    shapes = [shape for slide in deck.slides for shape in slide.shapes]
    assert all(each.top + each.height <= deck.slide_height for each in shapes)
    assert sum(hasattr(each, "image") for each in shapes) == 1
    tables = [each.table for each in shapes if getattr(each, "has_table", False)]
    assert sum(len(table.rows) - 1 for table in tables) == 31


@pytest.mark.parametrize("name", ["a.docx", "a.pptx"])
def test_a_picture_is_never_read_from_a_file_or_an_address(failure, tmp_path, name):
    Image.new("RGB", (1, 1)).save(own := tmp_path / "own.png")
    for place in (own, "http://127.0.0.1:9/own.png"):
        assert "must be an artifact" in failure(WRITE, name=name, content=f"![a]({place})")
    assert "no artifact" in failure(WRITE, name=name, content="![a](own.png)")
