"""Coming back to a form after connecting, and settling an outcome that is unknown."""

import asyncio

from playwright.sync_api import expect

from runs.models import Run
from tests.support import make, workflows
from tests.support.gateway import Caller, data

INPUTS = workflows.COMPANY | {"urgent": {"type": "boolean"}}


def test_connecting_from_the_run_form_comes_back_to_it_filled_in(builder, crm, open_page):
    flow = workflows.workflow(builder, workflows.LEAD, inputs=INPUTS)
    page = open_page(builder, f"/workflows/{flow.slug}/run/")
    page.get_by_label("Company").fill("Globex")
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_label("Urgent").check()
    page.get_by_role("button", name="Connect an account on CRM").click()
    page.get_by_label("API key").fill("builder-key")
    page.get_by_role("button", name="Connect", exact=True).click()
    expect(page.get_by_label("CRM connection")).to_contain_text("Default:")
    expect(page.get_by_label("Company")).to_have_value("Globex")
    expect(page.get_by_label("Urgent")).to_be_checked()
    assert not Run.objects.exists()


def test_a_gateway_call_names_its_token_and_is_settled_in_the_inbox(
    builder, upstream, site, open_page, settings
):
    upstream.add_tool("post", handler=lambda _: asyncio.sleep(60))
    make.connection(builder, make.server(builder, upstream, slug="crm", name="CRM"))
    caller = Caller(site, builder)
    caller.call("/crm", "whoami")
    settings.PINKFISH_TOOL_SECONDS = 1
    assert data(caller.call("/crm", "post", amount=120))["status"] == "unknown"
    page = open_page(builder, "/monitor/gateway/?status=unknown")
    expect(page.get_by_role("row", name="CRM: post")).to_contain_text("Tests")
    expect(page.locator("#approvals-count")).to_have_text("1")
    page.goto("/approvals/")
    page.get_by_role("button", name="It happened").dblclick()
    expect(page.locator("#approvals-count")).to_have_text("")
    expect(page.get_by_role("button", name="It happened")).to_have_count(0)
