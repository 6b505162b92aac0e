import datetime
import io
import json

import openpyxl
import pytest
from aiohttp import web
from PIL import Image

from agents.conversations import send_message
from gateway.endpoints import ServerEndpoint
from tests.support import make
from tests.support.calls import call_tool
from tests.support.loopback import serving
from tests.support.model_server import call, calls, say
from tests.support.resources import resource
from tools.artifacts import save_artifact
from tools.embedded import analysis
from tools.embedded.provider import embedded_tool_settings
from tools.embedded.services import data_analysis
from tools.models import Artifact, ToolCall
from tools.resources.datastore.records import put_records
from tools.servers.sync import sync_server

QUERY, CHART, WRITE = "data-analysis_query", "data-analysis_chart", "artifacts_write_artifact"
BARS = {
    "mark": "bar",
    "encoding": {"x": {"field": "a.b"}, "y": {"field": "n"}},
}


@pytest.fixture
def attach(context):
    def attach(name, content):
        content = content.encode() if isinstance(content, str) else content
        return str(save_artifact(context.member, context.scope, name, content).pk)

    return attach


def test_a_csv_a_workbook_and_a_datastore_are_joined_with_their_types(builder, use, attach):
    orders = attach(
        "orders.csv",
        "Orders\n\nZip;Amount;Day;Version;Share\n01067;1.234,10 €;31.01.2024;1.10;7,5%\n"
        '01067;0,20 €;01.02.2024;1.1;n/a\n10115;"(3,00 €)";;1.9;100%\nTotal;1.231,30 €',
    )
    book = openpyxl.Workbook()
    for row in [["zip", "city"], [1067, "Dresden"]]:
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.create_sheet("Other").append(["a", "b"])
    book.save(file := io.BytesIO())
    attach("places.xlsx", file.getvalue())
    put_records(builder, resource(builder, "datastore", "Fees"), {"01067": {"fee": "$1,500.00"}})
    answer = use(
        QUERY,
        sql="SELECT zip, city, sum(amount) total, max(day) latest, list(version ORDER BY day) v, "
        "sum(share) AS share, min(fee) fee, count(*) n FROM o LEFT JOIN p USING (zip) "
        "LEFT JOIN f ON f.key = zip GROUP BY ALL ORDER BY total",
        tables={"o": orders, "p": "places.xlsx#sheet", "f": "datastore:fees"},
    )
    assert answer["columns"] == ["Zip", "city", "total", "latest", "v", "share", "fee", "n"]
    assert answer["rows"] == [
        ["10115", None, -3, None, ["1.9"], 1, None, 1],
        ["01067", "Dresden", 1234.3, "2024-02-01", ["1.10", "1.1"], 0.075, 1500, 2],
    ]
    assert "Line 7 is a total, and was left out." in answer["tables"]["o"]["notes"]


def test_a_column_with_two_meanings_fails_only_the_queries_that_use_it(use, failure, attach):
    tables = {"t": attach("a.csv", ',n,day\n0,5,01/02/2024\n1,7,"03/02/2024"')}
    assert use(QUERY, sql="SELECT sum(n) FROM t", tables=tables)["rows"] == [[12]]
    told = failure(QUERY, sql="SELECT max(day) FROM t", tables=tables)
    assert "can mean 2024-01-02 or 2024-02-01. Pass dates" in told
    answer = use(QUERY, sql="SELECT max(day) FROM t", tables=tables, dates="day")
    assert answer["rows"] == [["2024-02-03"]]


def test_a_large_answer_is_an_artifact_that_is_queried_and_written_whole(use):
    sql = (
        "SELECT lpad(i::TEXT, 5, '0') code, 1.234 n, DATE '2024-01-01' + i::INT AS day, "
        "'=a,\"b\"' || chr(10) said FROM range(3000) r(i)"
    )
    large = use(QUERY, sql=sql)
    assert "rows" not in large and (large["rowCount"], len(large["firstRows"])) == (3000, 20)
    name = large["artifact"]["name"]
    assert len(json.loads(Artifact.objects.get().read())["rows"]) == 3000
    again = use(QUERY, sql="SELECT max(code), sum(n), min(said) FROM t", tables={"t": name})
    assert again["rows"] == [["02999", 3702, '=a,"b"\n']]
    use(WRITE, name="all.xlsx", rows={"All": name, "Count": [["rows"], [3000]]})
    book = openpyxl.load_workbook(io.BytesIO(Artifact.objects.last().read()))
    assert (book.sheetnames, book["All"].max_row) == (["All", "Count"], 3001)
    first = [cell.value for cell in book["All"][2]]
    assert first == ["00000", 1.234, datetime.datetime(2024, 1, 1), '=a,"b"\n']


def test_all_pages_of_a_tool_are_one_table_also_in_a_later_message(builder, model):
    def page(start, filler=""):
        ids = f"range({start}, {start + 3})"
        row = f"{{'id': i, 'by': {{'at': '2024-01-31T23:30:00-01:00'}}, 'note': {filler!r} * 9000}}"
        return "code-execution_execute", {"code": f"[{row} for i in {ids}]"}

    tables = {"t": "code-execution_execute#result"}
    model.script(
        calls(page(0), page(0), page(2), page(5, "x")),
        say("Fetched."),
        call(QUERY, {"sql": "SELECT count(*), sum(id), max(by_at) FROM t", "tables": tables}),
        say("Counted."),
    )
    first = make.chat(builder, make.agent(builder))
    make.work(send_message(first.conversation, "Count"))
    answer = ToolCall.objects.get(name=QUERY).result.value
    assert answer["rows"] == [[8, 28, "2024-02-01 00:30:00"]]
    assert "3 results were read together." in answer["tables"]["t"]["notes"]


def test_a_tools_csv_is_a_table_and_the_gateway_serves_the_tools(builder, crm, upstream, use):
    upstream.add_tool("export", handler=lambda call: "kind,n\na,1\nb,2\n")
    sync_server(crm, make.connection(builder, crm))
    use("crm_export")
    answer = use(QUERY, sql="PIVOT t ON kind USING sum(n);", tables={"t": "crm_export"})
    assert (answer["columns"], answer["rows"]) == (["a", "b"], [[1, 2]])
    listed = ServerEndpoint(builder, "data-analysis").definitions()
    assert [each["name"] for each in listed] == [QUERY, CHART]


def test_sql_reaches_no_file_or_address_and_changes_nothing(failure, tmp_path):
    (own := tmp_path / "own.csv").write_text("a\n1")
    requests = []

    async def note(request):
        requests.append(request)
        return web.Response(text="a\n1")

    with serving(note) as url:
        for sql in [f"FROM read_text('{own}')", f"FROM read_csv('{url}/a.csv')"]:
            assert "reaches no file or address" in failure(QUERY, sql=sql)
    for sql in [f"COPY (SELECT 2) TO '{own}'", "SET enable_external_access = true; SELECT 1"]:
        assert "one SELECT statement" in failure(QUERY, sql=sql)
    assert (requests, own.read_text()) == ([], "a\n1")


def test_a_table_is_only_what_the_caller_may_read(builder, teammate, context, failure, attach):
    mine, other = attach("a.csv", "a\n1"), make.context(teammate, scope=context.scope)
    resource(builder, "datastore", "Fees")
    assert "no table" in failure(QUERY, other, sql="FROM t", tables={"t": mine})
    assert "no datastore" in failure(QUERY, other, sql="FROM t", tables={"t": "datastore:fees"})
    settings = embedded_tool_settings(builder.organization)
    settings.filter(name="datastore_filter").update(approval="required")
    assert "without approval" in failure(QUERY, sql="FROM t", tables={"t": "fees"})


def test_an_empty_last_page_without_its_list_is_no_row(use):
    full = {"items": [{"n": 1}, {"n": 2}], "next": "b"}
    pages = [full, {"items": None, "next": None}, {"next": None}, {}, {"n": 3}]
    for at, page in enumerate(pages):
        use(WRITE, name=f"{at}.json", content=json.dumps(page))
    tables = {"t": [f"{at}.json" for at in range(len(pages))]}
    assert use(QUERY, sql="FROM t", tables=tables)["rows"] == [[1], [2], [3]]


def test_a_mistake_in_sql_lists_the_tables_columns(failure):
    assert '"price": "BIGINT"' in failure(
        QUERY, sql="SELECT x FROM t", tables={"t": [{"price": 1}]}
    )


def test_a_query_or_chart_past_a_limit_is_an_error(failure, monkeypatch):
    monkeypatch.setattr(analysis, "MAX_ARTIFACT_BYTES", 100)
    assert "too large to keep" in failure(QUERY, sql="FROM range(100)")
    monkeypatch.setattr(analysis, "MAX_SECONDS", 0.1)
    assert "took more than" in failure(QUERY, sql="SELECT sum(i) FROM range(1e12::BIGINT) r(i)")
    monkeypatch.setattr(data_analysis, "MAX_CHART_ROWS", 1)
    assert "takes 1 rows" in failure(CHART, name="a", spec=BARS, rows=[{"n": 1}] * 2)


def test_a_chart_is_a_png_with_its_bars(use):
    made = use(CHART, name="sales", spec=BARS, rows=[["a.b", "n"], ["x", 3], ["y", 5]])
    assert (made["name"], made["mediaType"]) == ("sales.png", "image/png")
    picture = Image.open(io.BytesIO(Artifact.objects.get().read())).convert("RGB")
    counts = {colour: count for count, colour in picture.getcolors(10**6)}
    assert counts[0x4C, 0x78, 0xA8] > picture.width * picture.height / 3


def test_a_chart_fetches_nothing_and_is_never_silently_empty(failure):
    for spec, rows, told in [
        ({"mark": "bar", "data": {"url": "sales.csv"}}, None, "fetches nothing"),
        (
            {"mark": "image", "encoding": {"url": {"field": "a"}}},
            [{"a": "a.png"}],
            "fetches nothing",
        ),
        (BARS, [{"a.b": "x", "m": 1}], "no field “n”. They have: a.b, m"),
        (BARS, [{"a.b": "x", "n": 1}, {"n": "$5"}], "“$5” in “n” is not quantitative"),
        (BARS, [{"a.b": "x", "n": None}], "would be empty"),
    ]:
        assert told in failure(CHART, name="a.png", spec=spec, rows=rows)


def test_a_table_of_a_thousand_and_one_columns_and_a_huge_chart_are_refused(failure):
    wide = [{f"c{n}": 1 for n in range(1_001)}]
    assert "1,000 columns" in failure(QUERY, sql="FROM t", tables={"t": wide})
    rows = [{"a.b": "x", "n": 1}]
    assert "4,000 pixels" in failure(CHART, name="a", spec=BARS | {"width": 4_001}, rows=rows)


def test_a_server_that_had_the_slug_first_keeps_its_tools(builder, crm, upstream, context):
    crm.slug = "data-analysis"
    crm.full_clean(exclude=["command"], validate_constraints=False)
    crm.save()
    make.connection(builder, crm)
    upstream.add_tool("query")
    own = crm.tools.create(name="query", input_schema={"type": "object"})
    assert call_tool(context, QUERY, {}).title == f"{crm.name}: query"
    assert call_tool(context, CHART, {}).title == "Draw a Chart"
    own.enabled = False
    own.save()
    assert "no tool" in call_tool(context, QUERY, {"sql": "SELECT 1"}).summary
