"""A newcomer's way from `pinkfish serve --demo` to an agent that a teammate uses."""

import re

import pytest
from aiohttp import web as http
from playwright.sync_api import expect

from tests.support import node
from tests.support.install import Install
from tests.support.loopback import serving
from tests.support.model_server import Hold, call, calls, say
from tests.support.publishing import publish
from tests.support.waiting import wait_until


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def send(page, text):
    composer = page.get_by_role("textbox", name="Message", exact=True)
    composer.fill(text)
    composer.press("Enter")


def tab(page, name):
    page.get_by_role("navigation", name="Editor").get_by_role("link", name=name).click()


def box(page, name):
    return page.get_by_role("checkbox", name=name, exact=True)


def press_in_section(page, kind, name):
    page.locator(f"[data-kind={kind}]").get_by_role("button", name=name, exact=True).click()


def choose(page, label):
    page.get_by_label("Choose an option").select_option(label=label)
    press(page, "Continue")


@pytest.fixture
def sign_in(browser, tmp_path):
    """Signs in to a new demo install with the password that it printed."""
    with Install(tmp_path) as install:
        web = install.serve("--demo").ready()

        def page_of(who):
            email = f"{who}@demo.example"
            page = browser.new_page(base_url=web.url, viewport={"width": 1440, "height": 900})
            page.goto("/")
            page.get_by_label("Email").fill(email)
            password = wait_until(lambda: re.search(rf"{email} +password (\w+)", web.output))[1]
            page.get_by_label("Password").fill(password)
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_contain_text("Demo Company")
            return page

        yield page_of
        assert '"ERROR"' not in web.output


def try_the_demo_without_a_model(page):
    press(page, "Who am I")
    expect(page.get_by_text("not a language model").first).to_be_visible()
    press(page, "Continue")
    expect(page.locator(".prose").last).to_contain_text("West sales")
    press(page, "Create lead Needs approval")
    press(page, "Continue")
    page.get_by_label("Company").fill("Harbourlight Foods")
    press(page, "Continue")
    press(page, "Approve")
    expect(page.locator(".prose").last).to_contain_text("Harbourlight Foods")
    page.get_by_label("Conversation actions").click()
    page.get_by_role("link", name="Save as workflow").click()
    expect(page.get_by_label("Default: Harbourlight Foods")).to_be_checked()
    page.go_back()


def add_a_model(page, model):
    page.get_by_role("link", name="Add a real model").click()
    page.get_by_label("Provider").select_option("openai-compatible")
    page.locator("[name=model]").fill("stand-in")
    page.get_by_label("API key").fill(model.key)
    page.get_by_label("Base URL").fill(model.url)
    model.script(call("get_test_word"), say("Ready."))
    press(page, "Save and test")
    expect(page.get_by_text("Ready.")).to_be_visible()


def build_an_agent(page, everything_url):
    page.goto("/tools/new/")
    page.get_by_label("Name").fill("Everything")
    page.get_by_label("URL").fill(everything_url)
    page.get_by_label("Sign-in").select_option("none")
    page.get_by_label("Share with the whole organization").check()
    press(page, "Add server")
    expect(page.get_by_text("get-sum").first).to_be_visible()

    page.goto("/agents/")
    press(page, "New agent")
    page.get_by_label("Name").fill("Closer")
    press(page, "Create agent")
    page.get_by_label("Instructions").fill("Close deals.")


def pick_its_tools(page):
    tab(page, "Tools")
    search, banner = page.get_by_placeholder("Search servers…"), page.get_by_text("more than 25")
    search.fill("sales ASSISTANT")
    expect(box(page, "Demo CRM")).to_be_hidden()
    box(page, "Sales Assistant").check()
    search.fill("")
    expect(page.get_by_text("3 need approval")).to_be_visible()
    press_in_section(page, "server", "Select all")
    expect(banner).to_be_hidden()
    page.get_by_role("heading", name="Embedded Services").click()
    press_in_section(page, "service", "Select all")
    expect(banner).to_be_visible()

    press_in_section(page, "service", "Deselect all")
    box(page, "Agent Memory").check()
    box(page, "Everything").uncheck()
    page.locator(".toolset-toggle", has_text="Everything").click()
    box(page, "Get Sum Tool").check()
    expect(box(page, "Everything")).to_have_js_property("indeterminate", True)
    expect(page.get_by_label("Connection for Demo CRM")).to_have_value("")
    page.get_by_role("heading", name="Auto-selected Tools").click()
    expect(page.get_by_role("checkbox", name="Run Code")).to_be_disabled()
    press(page, "Show Selected (13)")
    expect(box(page, "Echo Tool")).to_be_hidden()


def use_its_tools_in_the_preview(page, model):
    streaming = Hold(2)
    script = "deals = call_tool('crm_list_deals', {})\nlen(str(deals)) > 0"
    sheet = {"name": "deals.xlsx", "rows": [["Company"], ["Tidewrack Shipping"]]}
    model.script(
        calls(("everything_get-sum", {"a": 2, "b": 40}), ("crm_whoami", {})),
        call("chat_ask", {"question": "How would you like it?", "options": ["Sheet", "Text"]}),
        calls(("code-execution_execute", {"code": script}), ("artifacts_write_artifact", sheet)),
        say("Here **is** the sheet.", hold=streaming),
    )
    send(page, "Sum up my deals")
    page.get_by_text("2 tool calls").click()
    page.locator(".call > summary").nth(1).click()
    expect(page.locator(".call").nth(1)).to_contain_text("West sales")
    choose(page, "Sheet")
    expect(page.locator(".prose").last).to_have_text("Here is")
    page.reload()
    streaming.release()
    expect(page.locator(".prose").last).to_have_text("Here is the sheet.")
    total, _, answer, script_result, _ = model.requests[-1].tool_results
    assert "42" in total and answer == "Sheet" and '"result": true' in script_result
    press(page, "deals.xlsx")
    expect(page.get_by_role("cell", name="Tidewrack Shipping")).to_be_visible()
    page.keyboard.press("Escape")

    model.script(
        call("agent_sales-assistant", {"message": "Remove contact 1."}),
        call("crm_delete_contact", {"contact_id": 1}),
        say("It was rejected."),
        say("The contact stays."),
    )
    send(page, "Tidy up")
    page.get_by_label("Reason (optional)").fill("Still a customer")
    press(page, "Reject")
    expect(page.locator(".prose").last).to_have_text("The contact stays.")
    assert "Still a customer" in model.requests[-2].tool_results[0]
    assert "everything_echo" not in model.requests[-1].tool_names


def write_a_document_and_fetch_a_file(page, model):
    async def price_list(_request):
        return http.Response(text="Plan,Price\nHarbour,120\n", content_type="text/csv")

    with serving(price_list) as url:
        model.script(
            calls(
                ("artifacts_write_artifact", {"name": "offer.docx", "content": "# Our offer"}),
                ("artifacts_write_artifact_from_url", {"url": f"{url}/prices.csv"}),
            ),
            call("artifacts_list_artifacts"),
            say("Both are ready."),
        )
        send(page, f"Write an offer and fetch {url}/prices.csv")
        expect(page.locator(".prose").last).to_have_text("Both are ready.")
    listed = model.requests[-1].tool_results[-1]
    assert all(name in listed for name in ("deals.xlsx", "offer.docx", "prices.csv"))
    press(page, "offer.docx")
    expect(page.get_by_role("dialog").get_by_text("Our offer")).to_be_visible()
    page.keyboard.press("Escape")
    press(page, "prices.csv")
    expect(page.get_by_role("cell", name="Harbour", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("dialog").get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == "Plan,Price\nHarbour,120\n"
    page.keyboard.press("Escape")


def attach_a_file_and_stop(page, model):
    endless = Hold(1)
    model.script(
        calls(
            ("artifacts_read_artifact", {"artifact": "quota.csv"}),
            ("agent-memory_remember", {"key": "quota", "text": "900"}),
        ),
        say("Noted, and more", hold=endless),
    )
    press(page, "New Chat")
    expect(page.locator(".bubble")).to_have_count(0)
    file = {"name": "quota.csv", "mimeType": "text/csv", "buffer": b"region,quota\nWest,900"}
    page.locator("chat-panel [type=file]").set_input_files(file)
    send(page, "Remember my quota")
    expect(page.locator(".prose")).to_have_text("Noted,")
    press(page, "Stop")
    expect(page.get_by_text("The run was stopped.")).to_be_visible()
    read, remembered = model.requests[-1].tool_results
    assert "West,900" in read and "quota" in remembered


def choose_between_two_accounts(page, model):
    page.goto("/tools/servers/crm/")
    press(page, "Connect another account")
    page.get_by_label("API key").fill("demo-service")
    page.get_by_role("dialog").get_by_label("Name").fill("Operations")
    press(page, "Connect")
    expect(page.locator("#connections")).to_contain_text("Operations")
    page.goto("/chat/new/closer/")
    model.script(call("crm_whoami"), say("Both regions."))
    send(page, "Who am I?")
    page.get_by_role("radio", name="Operations").check()
    press(page, "Continue")
    expect(page.get_by_text("Both regions.")).to_be_visible()
    assert "service account" in model.requests[-1].tool_results[0]


def publish_and_share(page):
    publish(page, 1)
    page.get_by_label("Connection for Demo CRM").select_option(label="West sales")
    publish(page, 2)
    tab(page, "Versions")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Restore")
    expect(page.locator("#publish-state")).to_have_text("Version 3 is live")
    tab(page, "Sharing")
    page.get_by_label("People, team or organization").select_option(
        label="Everyone in Demo Company"
    )
    page.locator("#tab").get_by_role("button", name="Share", exact=True).click()
    expect(page.get_by_role("row", name="Teammate")).to_contain_text("Asked to connect")


@pytest.mark.timeout(600)
def test_a_builder_gives_an_agent_real_tools_and_a_teammate_runs_it_on_their_own_account(
    sign_in, model_server
):
    builder = sign_in("builder")
    try_the_demo_without_a_model(builder)
    add_a_model(builder, model_server)
    with node.listening(node.server_everything("streamableHttp")) as everything:
        build_an_agent(builder, f"{everything}/mcp")
        pick_its_tools(builder)
        use_its_tools_in_the_preview(builder, model_server)
    write_a_document_and_fetch_a_file(builder, model_server)
    attach_a_file_and_stop(builder, model_server)
    publish_and_share(builder)
    choose_between_two_accounts(builder, model_server)

    teammate = sign_in("teammate")
    teammate.goto("/chat/new/closer/")
    model_server.script(call("crm_list_deals"), say("Those are yours."))
    send(teammate, "My deals")
    expect(teammate.get_by_text("Connection Required").first).to_be_visible()
    teammate.get_by_label("API key").fill("a guess")
    press(teammate, "Connect")
    expect(teammate.get_by_text("Unknown API key")).to_be_visible()
    teammate.get_by_label("API key").fill("demo-east")
    press(teammate, "Connect")
    expect(teammate.get_by_text("Those are yours.")).to_be_visible()
    [deals] = model_server.requests[-1].tool_results
    assert "Quahog Mutual" in deals and "Tidewrack" not in deals

    builder.goto("/monitor/")
    builder.get_by_label("Run-as").fill("teammate@demo.example")
    press(builder, "Filter")
    expect(builder.locator("tbody tr")).to_have_count(1)
    builder.get_by_role("link", name="Closer").click()
    expect(builder.get_by_role("main")).to_contain_text("List deals")
    expect(builder.get_by_role("main")).not_to_contain_text("Quahog")
