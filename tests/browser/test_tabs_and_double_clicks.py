"""Two tabs, double clicks and a bad line."""

import re

import pytest
from playwright.sync_api import expect

from accounts.audit import OPERATOR
from accounts.joining.invitations import invitation_link, invite
from accounts.members import add_member
from agents.gallery.copies import publish_template
from agents.models import Agent
from connections.models import Server
from runs.models import Run
from tests.support import make, workflows
from tests.support.model_server import say
from tests.support.waiting import wait_until


@pytest.fixture
def chat(open_page, builder):
    return open_page(builder, f"/chat/new/{make.agent(builder).slug}/")


def box_of(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def messages():
    return [run.input["message"] for run in Run.objects.order_by("created_at")]


def test_an_older_tab_edits_publishes_chats_and_follows_links_in_its_own_organization(
    open_page, builder, outsider
):
    twin = add_member(OPERATOR, outsider.organization, builder.email)
    ours, theirs = make.agent(builder, slug="helper"), make.agent(twin, slug="helper")
    older = open_page(builder, "/agents/helper/")
    newer = older.context.new_page()
    newer.goto("/")
    newer.locator(".topbar summary").click()
    newer.get_by_role("button", name="Elsewhere").click()
    expect(newer.locator(".topbar .organization")).to_have_text("Elsewhere")

    for number, text in enumerate(["Be brief.", "Be kind."], start=2):
        older.locator("[data-field=instructions]").fill(text)
        older.locator("#publish").dblclick()
        older.locator("#review").get_by_role("button", name="Publish").dblclick()
        expect(older.locator("#publish-state")).to_contain_text(str(number))
    box_of(older).fill("Hello")
    box_of(older).press("Enter")
    expect(older.locator(".prose")).to_be_visible()
    assert Agent.objects.get(pk=ours.pk).published.instructions == "Be kind."
    assert Agent.objects.get(pk=theirs.pk).instructions == ""
    assert Run.objects.get().organization == builder.organization

    older.get_by_role("link", name="Workflows").click()
    older.wait_for_url("/workflows/")
    expect(older.locator(".topbar .organization")).to_have_text("Acme")
    newer.reload()
    expect(newer.locator(".topbar .organization")).to_have_text("Elsewhere")


def test_run_starts_one_run_however_it_is_pressed_and_another_after_going_back(
    open_page, builder, crm
):
    make.connection(builder, crm)
    workflow = workflows.workflow(builder, {"id": "who", "tool": "crm_whoami"})
    page = open_page(builder, f"/workflows/{workflow.slug}/run/")
    # A first press whose answer the browser gave up on.
    page.locator("main form").evaluate(
        "(form) => fetch(form.action, { method: 'POST', body: new FormData(form) }).then(() => {})"
    )
    page.get_by_role("button", name="Run", exact=True).dblclick()
    page.wait_for_url(re.compile(str(Run.objects.get().pk)))
    assert Run.objects.count() == 1

    page.go_back()
    page.get_by_role("button", name="Run", exact=True).click()
    wait_until(lambda: Run.objects.count() == 2)


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_double_click_accepts_creates_clones_and_adds_once(
    open_page, admin, builder, upstream, has_scripts
):
    publish_template(builder, make.agent(builder))
    link = invitation_link(admin, invite(admin, admin.organization, "new@example.com"))
    page = open_page(None, link, java_script_enabled=has_scripts)

    def double_click(name, leads_to):
        page.get_by_role("button", name=name).dblclick(delay=10)
        expect(page).to_have_url(re.compile(rf"\d{leads_to}$"))

    page.locator("[name=name]").fill("New")
    page.locator("[name=password]").fill("a long way to the sea")
    double_click("Accept the invitation", "/")
    page.goto("/agents/new/")
    page.get_by_label("Name").fill("Support")
    double_click("Create agent", "/agents/support/")
    page.goto("/templates/")
    double_click("Clone", "/agents/.+/")
    page.goto("/tools/new/")
    page.locator("[name=name]").fill("CRM")
    page.locator("[name=url]").fill(upstream.url)
    double_click("Add server", "/tools/servers/crm/.*")
    assert Agent.objects.exclude(owner=builder).count() == 2
    assert Server.objects.count() == 1


def test_a_message_whose_answer_was_lost_is_sent_again_and_arrives_once(chat):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    chat.route("**/chat/new/*/", lose_the_answer, times=1)
    box = box_of(chat)
    box.fill("Send the invoice")
    box.press("Enter")
    expect(chat.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(box).to_have_value("Send the invoice")
    chat.reload()
    expect(box).to_have_value("Send the invoice")
    box.fill("Send the invoice\nThanks")
    box.press("Enter")
    expect(chat.locator(".prose")).to_have_count(2)
    box.fill("Thanks")
    box.press("Enter")
    expect(chat.locator(".prose")).to_have_count(3)
    assert messages() == ["Send the invoice", "Thanks", "Thanks"]
    chat.reload()
    expect(box).to_have_value("")


def test_a_large_file_on_a_slow_line_shows_progress_and_a_reload_keeps_the_text(
    model, chat, tmp_path
):
    # The built-in router would ask a question, and a message sent meanwhile waits behind it.
    model.script(say("Read."), say("Done."))
    (file := tmp_path / "scans.bin").write_bytes(bytes(30_000_000))
    line = chat.context.new_cdp_session(chat)
    line.send("Network.enable")

    def limit_uploads(bytes_a_second):
        speeds = {"downloadThroughput": -1, "uploadThroughput": bytes_a_second}
        line.send("Network.emulateNetworkConditions", {"offline": False, "latency": 0} | speeds)

    limit_uploads(200_000)
    box, bar = box_of(chat), chat.get_by_role("progressbar", name="Upload")
    chat.locator("[type=file]").set_input_files(file)
    box.fill("Read this")
    box.press("Enter")
    expect(chat.get_by_text("Sending scans.bin with “Read this”")).to_be_visible()
    expect(bar).to_have_attribute("value", re.compile(r"^0\.\d"))
    chat.get_by_role("button", name="Cancel").click()
    expect(box).to_have_value("Read this")
    box.press("Enter")
    box.fill("Then this")
    chat.reload()
    expect(box).to_have_value("Read this\nThen this")
    expect(chat.get_by_role("alert")).to_contain_text("Attach again: scans.bin")

    limit_uploads(-1)
    chat.locator("[type=file]").set_input_files(file)
    box.press("Enter")
    expect(chat.locator(".prose")).to_have_count(2)
    expect(bar).to_be_hidden()
    assert messages() == ["Read this", "Then this"]
