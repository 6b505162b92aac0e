import io

import docx
from django.urls import reverse
from playwright.sync_api import expect

from tests.support import make
from tests.support.model_server import call, calls, say
from tools.servers.sync import sync_server

REGIONS = ["North", "South", "East", "West"]
ORDERS = [{"id": n, "zip": f"0106{n % 4}", "total": f"${n}.10"} for n in range(2_000)]
SALES = (
    "SELECT region, sum(total) AS sales FROM orders JOIN regions USING (zip) GROUP BY 1 ORDER BY 2"
)
BARS = {
    "title": "Sales by region",
    "mark": "bar",
    "encoding": {"x": {"field": "region"}, "y": {"field": "sales", "type": "quantitative"}},
}
REPORT = """
answer = call_tool("data-analysis_query", {"sql": sql, "tables": tables})
rows = [answer["columns"], *answer["rows"]]
call_tool("data-analysis_chart", {"name": "sales", "spec": spec, "rows": rows})
artifacts_write_artifact(name="report.docx", content="# Sales\\n![Sales](sales.png)", rows=rows)
"""


def list_orders(request):
    start = request.arguments["page"] * 200
    return {"orders": ORDERS[start : start + 200], "hasMore": start + 200 < len(ORDERS)}


def test_paged_records_and_a_csv_become_a_chart_and_a_report(
    builder, crm, upstream, model, open_page
):
    upstream.add_tool("list_orders", handler=list_orders)
    sync_server(crm, make.connection(builder, crm))
    tables = {"orders": "crm_list_orders", "regions": "regions.csv"}
    values = {"sql": SALES, "tables": tables, "spec": BARS}
    model.script(
        calls(*[("crm_list_orders", {"page": page}) for page in range(10)]),
        call("code-execution_execute", {"code": REPORT, "values": values}),
        say("Here is the report."),
    )
    page = open_page(builder, reverse("chat:new", args=[make.agent(builder, crm).slug]))
    table = "zip;region\n" + "".join(f"0106{n};{each}\n" for n, each in enumerate(REGIONS))
    file = {"name": "regions.csv", "mimeType": "text/csv", "buffer": table.encode()}
    page.locator("chat-panel [type=file]").set_input_files(file)
    page.get_by_role("textbox", name="Message", exact=True).fill("Report our sales by region")
    page.get_by_role("button", name="Send").click()

    expect(page.get_by_text("Here is the report.")).to_be_visible(timeout=60_000)
    chart = page.get_by_role("img", name="sales.png")
    expect(chart).to_be_visible()
    expect(chart).not_to_have_js_property("naturalWidth", 0)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download report.docx").click()
    report = docx.Document(io.BytesIO(download.value.path().read_bytes()))
    assert len(report.inline_shapes) == 1
    rows = [[cell.text for cell in row.cells] for row in report.tables[0].rows[1:]]
    assert [(region, float(sales)) for region, sales in rows] == [
        (each, sum(range(n, 2_000, 4)) + 50) for n, each in enumerate(REGIONS)
    ]
