"""A workflow that meets a flaky server, an error, a restart and its builder's mistake."""

from collections import Counter

import mcp_types as types
import pytest
from playwright.sync_api import expect

from tests.support.controls import insert, press
from tests.support.install import Install
from tests.support.publishing import publish
from tests.support.upstream import READ_ONLY, Upstream, taking

OWNER = "builder@example.com"


def error(text):
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


@pytest.fixture
def servers():
    with Upstream() as people, Upstream() as desk, Upstream() as chat:

        def find_hire(call):
            if len(people.calls) < 3:
                return error("The directory is busy.")
            return {"email": "hire@example.com", "groups": ["sales", "office", "all"]}

        def post_message(call):
            return "Posted" if call.arguments["channel"] == "general" else error("No such channel.")

        email = taking(email="string")
        people.add_tool("find_hire", annotations=READ_ONLY, handler=find_hire)
        people.add_tool("mark_onboarded", schema=email)
        desk.add_tool("create_account", schema=email)
        desk.add_tool("order_laptop", schema=email, handler=lambda _: error("Out of stock."))
        desk.add_tool("open_ticket", schema=taking(text="string"))
        desk.add_tool("ship_laptop", schema=email)
        desk.add_tool("join_group", schema=taking(group="string"))
        chat.add_tool("post_message", schema=taking(channel="string"), handler=post_message)
        yield {"people": people, "desk": desk, "rooms": chat}


def card(page, name):
    """The step's own fields, without those of the steps in it."""
    return page.get_by_role("listitem", name=f"Step {name}").locator("details").first


def add_tool(page, name, within=None, **arguments):
    if within:
        within.get_by_text("Add step").click()
    press(within or page, "Call a tool")
    page.get_by_role("searchbox").fill(name)
    expect(page.locator("[data-pick]")).to_have_count(1)
    page.locator("[data-pick]").click()
    for label, value in arguments.items():
        card(page, name).get_by_label(label.capitalize(), exact=True).fill(value)
    return card(page, name)


def build(page):
    email = "{{ steps.find_hire.email }}"
    page.goto("/workflows/")
    press(page, "New workflow")
    page.get_by_label("Name").fill("Onboarding")
    press(page, "Create workflow")

    find = add_tool(page, "find_hire")
    find.get_by_text("More options").click()
    find.get_by_label("Try again").select_option("custom")
    find.get_by_label("First pause").fill("0.1")
    add_tool(page, "create_account", email=email)
    laptop = add_tool(page, "order_laptop", email=email)
    laptop.get_by_text("More options").click()
    laptop.get_by_label("If it fails").select_option("continue")

    press(page, "Branch")
    insert(card(page, "branch"), "Value to check", "error of order_laptop")
    ticket = add_tool(page, "open_ticket", page.get_by_role("group", name="Then, in branch"))
    insert(ticket, "Text", "error of order_laptop")
    add_tool(page, "ship_laptop", page.get_by_role("group", name="Otherwise, in"), email=email)
    laptop.get_by_label("Step name").fill("laptop")
    page.keyboard.press("Tab")

    press(page, "Wait")
    card(page, "wait").get_by_label("Wait for, or until", exact=True).fill("6s")
    press(page, "Loop")
    card(page, "loop").get_by_label("List", exact=True).fill("{{ steps.find_hire.groups }}")
    card(page, "loop").get_by_label("Items at once").fill("3")
    insert(add_tool(page, "join_group", page.get_by_role("group", name="in loop")), "Group", "item")
    add_tool(page, "post_message", channel="genral")
    add_tool(page, "mark_onboarded", email=email)
    publish(page, 1)


def state_of(page, step):
    return page.locator(".flow-step", has=page.get_by_text(step, exact=True))


def test_an_onboarding_is_built_interrupted_mended_and_resumed_with_each_write_once(
    browser, servers, tmp_path
):
    with Install(tmp_path) as install:
        listed = [{"slug": slug, "url": each.url} for slug, each in servers.items()]
        listed[0]["trusted_results"] = True  # the directory, whose addresses the writes use
        members = [{"email": OWNER, "role": "admin"}]
        install.apply({"organization": {"slug": "acme"}, "members": members, "servers": listed})
        web = install.serve()
        invitation = install.command("invite", OWNER).stdout.strip()
        page = browser.new_page(base_url=web.ready().url, viewport={"width": 1440, "height": 900})
        page.goto("/" + invitation.split("/", 3)[3])
        page.get_by_label("Password").fill("a long and rare passphrase")
        press(page, "Accept the invitation")
        build(page)

        editor_url = page.url
        page.goto(editor_url + "run/")
        press(page, "Run")
        expect(state_of(page, "wait")).to_contain_text("waiting")
        web.kill()
        assert "join_group" not in [call.tool for call in servers["desk"].calls]
        web.start()
        expect(state_of(page, "post_message")).to_contain_text("failed")
        expect(state_of(page, "find_hire")).to_contain_text("3 attempts")
        expect(state_of(page, "laptop")).to_contain_text("failed, went on")
        expect(state_of(page, "ship_laptop")).to_contain_text("skipped")
        expect(page.locator(".loop-block summary").first).to_contain_text("3 of 3 items")
        expect(page.get_by_text("join_group, item 2")).to_be_hidden()
        run_url = page.url

        page.goto(editor_url)
        press(page.get_by_label("The steps at a glance"), "post_message")
        card(page, "post_message").get_by_label("Channel", exact=True).fill("general")
        publish(page, 2)
        page.goto(run_url)
        page.get_by_role("link", name="Resume").click()
        expect(page.get_by_role("listitem").filter(has_text="Will run")).to_have_count(2)
        page.get_by_role("button", name="Resume").dblclick()
        expect(page.locator(".run-facts")).to_contain_text("Succeeded")
        assert '"ERROR"' not in web.log.read_text()

    calls = [call for server in servers.values() for call in server.calls]
    writes = Counter((each.tool, *each.arguments.values()) for each in calls if each.arguments)
    [ticket] = [write for write in writes if write[0] == "open_ticket"]
    assert "Out of stock." in ticket[1]
    assert writes == Counter(
        [
            ("create_account", "hire@example.com"),
            ("order_laptop", "hire@example.com"),
            ticket,
            *(("join_group", group) for group in ("sales", "office", "all")),
            ("post_message", "genral"),
            ("post_message", "general"),
            ("mark_onboarded", "hire@example.com"),
        ]
    )
