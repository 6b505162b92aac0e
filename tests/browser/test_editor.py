import pytest
from playwright.sync_api import expect

from accounts.sharing import unshare
from agents.machine_edits import Writer
from agents.models import Agent
from tests.support import make
from tests.support.catalog import listed_server, many_servers
from tests.support.model_server import call, say
from tests.support.publishing import publish
from tools.servers.provider import server_key
from workflows.builder.saving import save_draft


@pytest.fixture
def agent(builder):
    return make.agent(builder, instructions="Be brief.")


def saved(page, agent):
    expect(page.locator("#save-state")).to_have_text("Saved")
    agent.refresh_from_db()
    return agent


def box(page, name):
    return page.get_by_role("checkbox", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab(page, name):
    return page.get_by_role("navigation", name="Editor").get_by_role("link", name=name)


def test_preview_and_publish_wait_for_the_saves_and_tabs_leave_preview_alone(
    builder, crm, upstream, model, open_page
):
    make.connection(builder, crm)
    model.script(call("crm_whoami"), say("You are the builder."))
    page = open_page(builder, "/")
    button(page, "New agent").click()
    page.get_by_label("Name").fill("Closer")
    button(page, "Create agent").click()
    page.wait_for_url("**/agents/closer/")
    page.get_by_label("Instructions").fill("Close deals.")
    tab(page, "Tools").click()

    held = []
    page.route("**/save/", lambda route: held.append(route))
    box(page, "CRM").check()
    button(page, "Publish").click()
    composer = page.locator(".editor-preview textarea")
    composer.fill("Who am I?")
    composer.press("Enter")
    expect(page.locator("#save-state")).to_have_text("Saving…")
    assert not builder.runs.exists()
    held.pop().continue_()

    expect(page.get_by_text("You are the builder.")).to_be_visible()
    expect(page.locator("#publish-state")).to_have_text("Version 1 is live")
    assert [each.account for each in upstream.calls] == ["builder"]
    published = Agent.objects.get().published
    assert (published.instructions, published.tools) == ("Close deals.", {server_key(crm): {}})

    composer.fill("Half a thought")
    tab(page, "Versions").click()
    expect(page.get_by_text("First version")).to_be_visible()
    page.go_back()
    expect(box(page, "CRM")).to_be_checked()
    expect(tab(page, "Tools")).to_have_attribute("aria-current", "page")
    expect(composer).to_have_value("Half a thought")
    expect(page.get_by_text("You are the builder.")).to_be_visible()


def test_the_tools_tab_filters_counts_and_pins_among_300_servers(builder, agent, open_page):
    many_servers(builder, 300, 17)
    mail = listed_server(builder, "Mail", description="Letters and PARCELS")
    mail.tools.filter(name="erase").update(approval="required")
    account = make.connection(builder, mail)
    page = open_page(builder, f"/agents/{agent.slug}/tools/")
    search, banner = page.get_by_placeholder("Search servers…"), page.get_by_text("more than 25")
    rows = page.locator("[data-kind=server] .toolset:visible")
    expect(button(page, "Show Selected (0)")).to_be_visible()
    expect(page.locator("[data-kind=agent]")).to_be_hidden()
    expect(page.locator(".toolset .tool")).to_have_count(0)

    search.fill("parcels")
    expect(rows).to_have_count(1)
    rows.locator(".toolset-toggle").click()
    expect(rows.get_by_text("Needs approval", exact=True).filter(visible=True)).to_have_count(1)
    box(page, "read").check()
    expect(box(page, "Mail")).to_have_js_property("indeterminate", True)
    page.get_by_label("Connection for Mail").select_option(label=account.name)

    search.fill("app 29")
    expect(rows).to_have_count(10)
    rows.locator(".toolset-toggle").first.click()
    expect(rows.get_by_text("Does one thing well.")).to_have_count(17)
    button(page, "Select all").click()
    expect(button(page, "Show Selected (171)")).to_be_visible()
    expect(banner).to_be_visible()
    assert len(saved(page, agent).tools) == 11
    button(page, "Deselect all").click()
    expect(banner).to_be_hidden()

    search.fill("")
    button(page, "Show Selected (1)").click()
    expect(rows).to_have_count(1)
    expect(rows.get_by_role("checkbox")).to_have_count(2)
    assert saved(page, agent).tools == {
        server_key(mail): {"only": ["read"], "pin": str(account.pk)}
    }

    account.delete()
    page.reload()
    button(page, "Show Selected (1)").click()
    expect(page.get_by_label("Connection for Mail").locator(":checked")).to_have_text("Broken pin")


def test_a_search_for_a_tools_name_opens_its_server_at_that_tool(builder, agent, open_page):
    mail = listed_server(builder, "Mail", tools=["send_letter", "read"])
    listed_server(builder, "Wiki")
    page = open_page(builder, f"/agents/{agent.slug}/tools/")
    search, rows = page.get_by_placeholder("Search servers…"), page.locator(".toolset:visible")
    for typed in ("Send letter", "mail_send_letter"):
        search.fill("no such thing")
        expect(page.get_by_text("No server or tool matches “no such thing”.")).to_be_visible()
        search.fill(typed)
        expect(rows).to_have_count(1)
        expect(rows.locator(".tool [data-name]")).to_have_text(["send_letter"])
        expect(page.get_by_text("No server or tool matches")).to_be_hidden()
    button(page, "Select all").click()
    assert saved(page, agent).tools == {server_key(mail): {"only": ["send_letter"]}}
    search.fill("")
    expect(box(page, "Wiki")).to_be_visible()
    expect(page.locator(".toolset .tool")).to_have_count(0)


def test_the_banner_appears_above_25_tools_and_a_refused_tool_is_unchecked_again(
    builder, teammate, agent, open_page
):
    listed_server(builder, "Big", tools=[f"tool_{number}" for number in range(25)])
    listed_server(builder, "Small", tools=["one"])
    lent = listed_server(teammate, "Lent")
    page = open_page(builder, f"/agents/{agent.slug}/tools/")
    box(page, "Big").check()
    expect(page.get_by_text("more than 25")).to_be_hidden()
    box(page, "Small").check()
    expect(page.get_by_text("more than 25")).to_be_visible()

    unshare(teammate, lent, teammate.organization)
    box(page, "Lent").click()
    expect(page.get_by_text("not available to you")).to_be_visible()
    expect(box(page, "Lent")).to_have_count(0)
    expect(button(page, "Show Selected (26)")).to_be_visible()


def test_what_is_typed_before_the_editors_script_has_run_is_saved(builder, agent, open_page):
    page, held = open_page(builder), []
    page.route("**/editor.js", lambda route: held.append(route))
    page.goto(f"/agents/{agent.slug}/", wait_until="commit")
    page.get_by_label("Instructions").fill("Typed early.")
    with page.expect_response("**/save/") as saving:
        held.pop().continue_()
    assert saving.value.request.post_data_json["was"] == "Be brief."
    assert saved(page, agent).instructions == "Typed early."


def test_a_failed_save_loses_nothing_even_across_a_reload(builder, agent, open_page):
    page = open_page(builder, f"/agents/{agent.slug}/")
    page.on("dialog", lambda dialog: dialog.accept())
    page.route("**/save/", lambda route: route.abort())
    page.get_by_label("Instructions").fill("Hard-won words.")
    button(page, "Publish").click()
    expect(page.get_by_text("Your last change is not saved yet.")).to_be_visible()
    page.reload()
    expect(page.locator("#save-state")).to_have_text("Not saved")
    expect(page.get_by_label("Instructions")).to_have_value("Hard-won words.")
    page.unroute("**/save/")
    page.get_by_label("Description").fill("And more.")
    saved(page, agent)
    assert (agent.instructions, agent.description) == ("Hard-won words.", "And more.")
    assert agent.published.number == 1

    page.get_by_label("Name").fill("")
    expect(page.get_by_role("alert").filter(has_text="Name:")).to_be_visible()
    page.get_by_label("Name").fill("Closer")
    assert saved(page, agent).name == "Closer"

    Agent.objects.update(instructions="A colleague's words.")
    page.get_by_label("Instructions").fill("My words.")
    button(page, "Discard my change").click()
    expect(page.get_by_label("Instructions")).to_have_value("A colleague's words.")
    Agent.objects.update(instructions="More of them.")
    page.get_by_label("Instructions").fill("My words.")
    button(page, "Keep mine").click()
    assert saved(page, agent).instructions == "My words."

    tab(page, "Versions").click()
    button(page, "Discard draft").click()
    expect(page.locator("#publish-state")).to_have_text("Version 1 is live")
    assert saved(page, agent).instructions == "Be brief."


def test_an_agent_is_duplicated_and_deleted_from_its_menu(builder, agent, open_page):
    page = open_page(builder, f"/agents/{agent.slug}/")
    page.get_by_label("More actions").click()
    button(page, "Duplicate").click()
    page.get_by_role("dialog").get_by_role("button", name="Duplicate").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sales Assistant (copy)")
    page.get_by_label("More actions").click()
    button(page, "Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("was deleted")).to_be_visible()
    assert list(Agent.objects.all()) == [agent]


def test_an_open_editor_and_its_review_follow_what_a_token_writes(open_page, builder, agent, crm):
    page = open_page(builder, f"/agents/{agent.slug}/")
    text = "instructions: Be brief, and kind.\ntools: {web-search: {}}"
    save_draft(Writer(builder, "the token “Laptop”", ""), Agent, agent.slug, text, None)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#unseen-draft")).to_contain_text("changed with the token “Laptop”")
    page.get_by_role("link", name="Show the latest draft").click()
    expect(page.get_by_label("Instructions")).to_have_value("Be brief, and kind.")
    button(page, "Review changes").click()
    expect(page.locator("#review")).to_contain_text("Web Search")
    button(page, "Cancel").click()
    button(page, "Undo").click()
    expect(page.get_by_label("Instructions")).to_have_value("Be brief.")
    expect(page.locator("#publish-state")).to_have_text("Version 1 is live")

    page.get_by_label("Instructions").fill("Be brief.\nBe kind.")
    button(page, "Publish").click()
    review = page.locator("#review")
    expect(review.locator("ins")).to_have_text(["Be kind."])
    Agent.objects.update(tools={server_key(crm): {}}, machine_edits={"writers": ["Coworker"]})
    button(review, "Publish").click()
    expect(page.get_by_text("Nothing was published.")).to_be_visible()
    expect(review.locator("ins")).to_have_text(["Be kind.", "CRM: all tools, now and later"])
    button(review, "Publish").click()
    expect(page.locator("#publish-state")).to_have_text("Version 2 is live")
    expect(review).to_be_hidden()


def test_publish_in_a_stale_editor_says_what_changed_and_publishes_nothing(open_page, builder):
    agent = make.agent(builder)
    page = open_page(builder, f"/agents/{agent.slug}/")
    for number in (2, 3):
        page.get_by_label("Instructions").fill(f"Mine, for version {number}.")
        publish(page, number)
    Agent.objects.update(tools={"service:web-search": {}})
    page.get_by_label("Instructions").fill("Mine again.")
    button(page, "Publish").click()
    expect(page.locator("#unseen-draft")).to_contain_text("Someone else changed the tools")
    assert agent.versions.exclude(number=None).count() == 3
    page.get_by_role("link", name="Show the latest draft").click()
    expect(page.locator("#unseen-draft")).to_be_hidden()
    expect(page.get_by_label("Instructions")).to_have_value("Mine again.")
    publish(page, 4)
