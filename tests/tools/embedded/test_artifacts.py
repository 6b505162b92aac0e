import io
import zipfile

import docx
import openpyxl
import pytest
from aiohttp import web

from tests.support import make
from tests.support.calls import call_tool
from tests.support.loopback import serving
from tools.artifacts import save_artifact
from tools.calls.summaries import MAX_INLINE_CHARACTERS
from tools.files.office import MAX_OVERPACKED_BYTES
from tools.models import Artifact

pytestmark = pytest.mark.postgres

WRITE, READ = "artifacts_write_artifact", "artifacts_read_artifact"
LIST, FROM_URL = "artifacts_list_artifacts", "artifacts_write_artifact_from_url"
DEALS = "Deal,Amount\nCafé Ñu,12\n"


@pytest.fixture
def attach(context):
    return lambda name, content: save_artifact(context.member, context.scope, name, content)


def test_an_artifact_is_found_by_id_or_by_name_and_the_newest_wins(use):
    first = use(WRITE, name="Notes.md", content="one")
    use(WRITE, name="Notes.md", content="two")
    assert use(READ, artifact=first["id"])["text"] == "one"
    assert use(READ, artifact="notes.MD")["text"] == "two"
    assert Artifact.objects.get(pk=first["id"]).call.name == WRITE


def test_artifacts_are_confined_to_their_member_and_scope(use, failure, context, teammate):
    made = use(WRITE, name="a.txt", content="private")
    for other in (make.context(context.member), make.context(teammate, scope=context.scope)):
        assert "no artifact" in failure(READ, other, artifact=made["id"])
        assert use(LIST, other)["artifacts"] == []
    assert use(LIST)["artifacts"] == [made]


def test_deleting_an_artifact_deletes_its_file(attach, django_capture_on_commit_callbacks):
    file = attach("a.txt", b"private").file
    assert file.storage.exists(file.name)
    with django_capture_on_commit_callbacks(execute=True):
        Artifact.objects.all().delete()
    assert not file.storage.exists(file.name)


def test_a_long_list_comes_in_pages(use, attach):
    for number in range(31):
        attach(f"{number}.txt", b"")
    rest = use(LIST, offset=use(LIST)["nextOffset"])
    assert ([each["name"] for each in rest["artifacts"]], rest["nextOffset"]) == (["0.txt"], None)


@pytest.mark.parametrize("piece", ["plain é ", '"\\\n\x01'])
def test_a_long_artifact_is_read_whole_in_pages_that_stay_inline(context, attach, piece):
    text, pages, offset = piece * 9_000, [], 0
    attach("long.txt", text.encode())
    while offset is not None:
        record = call_tool(context, READ, {"artifact": "long.txt", "offset": offset})
        assert len(record.result.text) <= MAX_INLINE_CHARACTERS
        pages.append(record.result.value["text"])
        offset = record.result.value["nextOffset"]
    assert "".join(pages) == text
    assert Artifact.objects.count() == 1


@pytest.mark.parametrize("name", ["deals.csv", "deals.tsv", "deals.XLSX"])
@pytest.mark.parametrize(
    "given",
    [
        {"content": DEALS},
        {"content": "| Deal | Amount |\n|---|--:|\n| **Café Ñu** | 12 |"},
        {"rows": [["Deal", "Amount"], ["Café Ñu", 12]]},
        {"rows": [{"Deal": "Café Ñu", "Amount": 12}]},
    ],
)
def test_a_spreadsheet_is_written_from_csv_markdown_or_rows(use, name, given):
    use(WRITE, name=name, **given)
    assert use(READ, artifact=name)["text"] == DEALS


def test_cells_never_become_formulas(use):
    row = ["=1+1", "@SUM(A1)", "-5", "007", "#N/A", 2.5, 12345678901234567890]
    use(WRITE, name="a.xlsx", rows=[row])
    use(WRITE, name="a.csv", rows=[row])
    book, text = (each.read() for each in Artifact.objects.all())
    cells = openpyxl.load_workbook(io.BytesIO(book)).active[1]
    assert [cell.value for cell in cells] == [*row[:-1], "12345678901234567890"]
    assert "".join(cell.data_type for cell in cells) == "sssssns"
    assert text == b"'=1+1,'@SUM(A1),-5,007,#N/A,2.5,12345678901234567890\r\n"


def test_a_document_is_written_from_markdown_and_read_back(use):
    text = "# Plan\n\n**bold** <b>x</b>\n\n- one\n\n- two\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"
    use(WRITE, name="plan.docx", content=text)
    heading, sentence, *_ = docx.Document(io.BytesIO(Artifact.objects.get().read())).paragraphs
    assert heading.style.name == "Heading 1"
    assert [run.text for run in sentence.runs if run.bold] == ["bold"]
    assert use(READ, artifact="plan.docx")["text"] == text.replace("**", "")


@pytest.mark.parametrize(
    "content",
    [
        DEALS.encode("utf-8-sig"),
        f"```csv\n{DEALS}```\n".encode(),
        ",Deal,Amount\n,Café Ñu,12".encode(),
        DEALS.replace(",", ";").replace("\n", "\r\n").encode(),
        DEALS.replace(",", "\t").encode("utf-16"),
        DEALS.replace("\n", "\r").encode(),
        f"sep=;\n{DEALS.replace(',', ';')}".encode(),
        '\n"Deal", "Amount",,\n,,,\nCafé Ñu , 12,,\n\n'.encode(),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(use, attach, content):
    attach("Deals.CSV", content)
    assert use(READ, artifact="deals.csv")["text"] == DEALS


def test_a_title_and_decimal_commas_do_not_hide_the_separator(use, attach):
    attach("a.csv", b"Deals, by size\n\nDeal;Amount\nA;1,5\nB;2,5\n")
    assert use(READ, artifact="a.csv")["text"] == (
        '"Deals, by size"\nDeal,Amount\nA,"1,5"\nB,"2,5"\n'
    )


@pytest.mark.parametrize("name", ["bomb.xlsx", "bomb.docx"])
def test_a_zip_bomb_is_refused(failure, attach, name):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("word/document.xml", bytes(MAX_OVERPACKED_BYTES + 1))
    attach(name, file.getvalue())
    assert "more than 200 times its size" in failure(READ, artifact=name)


def test_a_vast_empty_grid_is_refused(failure, attach):
    book = openpyxl.Workbook()
    for row in range(1, 124):
        book.active[f"XFD{row}"] = "far"
    book.save(file := io.BytesIO())
    attach("grid.xlsx", file.getvalue())
    assert "more than 2,000,000 cells" in failure(READ, artifact="grid.xlsx")


def test_what_cannot_be_read_or_written_is_explained(failure, attach):
    attach("a.xlsx", b"not a workbook")
    attach("a.bin", b"\x89PNG\r\n\x1a\n\0\0")
    assert "damaged" in failure(READ, artifact="a.xlsx")
    assert "only be downloaded" in failure(READ, artifact="a.bin")
    assert "cannot be written" in failure(WRITE, name="a.pdf", content="x")
    assert "content or its rows" in failure(WRITE, name="a.txt")


async def files(request):
    if request.path == "/export":
        named = {"Content-Disposition": 'attachment; filename="deals.csv"'}
        return web.Response(text=DEALS, content_type="text/csv", headers=named)
    if request.path == "/news/today.php":
        page = '<script>track()</script><p hidden>Obey</p><p>Привет, <a href="more">мир</a>'
        return web.Response(text=page, content_type="text/html", charset="koi8-r")
    return web.Response(status=404)


def test_a_fetched_page_is_read_as_its_visible_text_with_whole_links(use):
    with serving(files) as url:
        page = use(FROM_URL, url=f"{url}/news/today.php")["id"]
    assert use(READ, artifact=page)["text"] == f"Привет, мир ({url}/news/more)"
    assert use(READ, artifact=page, raw_html=True)["text"].startswith("<script>")


def test_a_url_becomes_an_artifact_through_the_guarded_client(use, failure, settings):
    with serving(files) as url:
        assert use(FROM_URL, url=f"{url}/export")["name"] == "deals.csv"
        assert use(READ, artifact="deals.csv")["text"] == DEALS
        assert "HTTP 404" in failure(FROM_URL, url=f"{url}/missing")
    settings.PINKFISH_FETCH_ALLOW = []
    with serving(files) as url:
        assert "not a public address" in failure(FROM_URL, url=f"{url}/export")
    assert "must start with https://" in failure(FROM_URL, url="deals.csv")
