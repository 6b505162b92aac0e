import pytest
from playwright.sync_api import expect

from accounts.models import Level
from accounts.sharing import share
from gateway.models import ToolSet
from tests.support import workflows
from tests.support.waiting import wait_until

pytestmark = pytest.mark.peers


def test_a_member_makes_a_set_with_the_tools_tab_and_a_token_for_it(
    open_page, builder, teammate, admin, crm
):
    flow = workflows.workflow(builder, workflows.WHOAMI)
    page = open_page(builder, "/tools/sets/")
    page.get_by_role("button", name="New tool set").click()
    page.get_by_label("Name").fill("Sales")
    page.get_by_role("button", name="Create tool set").dblclick()
    page.locator("[data-kind=server] .toolset-head input").check()
    page.get_by_role("heading", name="Workflows").click()
    page.get_by_label("New lead").check()
    page.get_by_role("heading", name="Embedded Services").click()
    page.locator(".toolset", has_text="Code Execution").locator(".toolset-head input").check()
    chosen = {f"server:{crm.pk}", flow.key, "service:code-execution"}
    wait_until(lambda: set(ToolSet.objects.get().tools) == chosen)
    expect(page.locator("#save-state")).to_have_text("Saved")
    page.get_by_role("button", name="Share").click()
    expect(page.locator("#dialog")).to_contain_text("Sales")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Create a token").click()
    page.get_by_label("Name").fill("Laptop")
    page.get_by_role("button", name="Create token").click()
    expect(page.locator(".list")).to_contain_text("Only Sales")

    share(builder, ToolSet.objects.get(), teammate, Level.RUN)
    theirs = open_page(teammate, "/tools/sets/sales/", viewport={"width": 390, "height": 800})
    expect(theirs.locator(".list")).to_contain_text("workflow_new-lead")
    expect(open_page(admin, "/admin/tool-sets/").locator("body")).to_contain_text("/sets/sales")
