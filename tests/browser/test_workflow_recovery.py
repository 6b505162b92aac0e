from playwright.sync_api import expect

from tests.support import make
from tests.support.upstream import taking
from tests.support.workflows import each, post, republish, tool_error, workflow
from tools.servers.sync import sync_server


def test_a_test_stops_before_writes_and_a_failed_run_is_mended_and_resumed(
    builder, crm, upstream, open_page
):
    def refuse_c(call):
        return tool_error() if call.arguments["name"] == "c" else "Posted"

    upstream.add_tool("post", schema=taking(name="string"), handler=refuse_c)
    sync_server(crm, make.connection(builder, crm))
    first, invoices = post("first"), post("all", "{{ item }}", **each(*"abcd"))
    made = workflow(builder, first, invoices)

    page = open_page(builder, f"/workflows/{made.slug}/")
    page.get_by_role("button", name="Run test").click()
    sample = page.locator(".pause").get_by_label("Sample result")
    sample.fill('{"id": 7}')
    page.get_by_role("button", name="Use sample").dblclick()
    expect(page.locator(".pause.settled")).to_contain_text("Sample used")
    expect(sample).to_have_value('{\n  "id": 7\n}')
    assert not upstream.calls

    republish(builder, made, first, {"id": "pause", "wait": "1s"}, invoices)
    page = open_page(builder, f"/workflows/{made.slug}/run/")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_role("link", name="Resume")).to_be_visible()
    mended = invoices | {"arguments": {"name": "No. {{ item }}"}}
    republish(builder, made, first, {"id": "pause", "wait": "1s"}, mended)
    page.get_by_role("link", name="Resume").click()
    expect(page.get_by_role("list", name="Steps")).to_contain_text("2 of 4 items are kept")
    page.get_by_role("button", name="Resume").dblclick()
    expect(page.locator(".run-facts")).to_contain_text("Succeeded")
    expect(page.get_by_text("Resumed after")).to_contain_text("item 3")
    sent = [call.arguments["name"] for call in upstream.calls]
    assert sent == ["first", "a", "b", "c", "No. c", "No. d"]
