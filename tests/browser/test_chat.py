import re

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from agents.conversations import send_message, start_conversation
from approvals.models import Pause
from approvals.pauses import approve
from tests.support import make
from tests.support.model_server import Hold, call, calls, say

# Lets a test cut the page's sockets, and keep them down.
SOCKET_SWITCH = """
window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    sockets.push(this);
    if (window.isDown) this.addEventListener("open", () => this.close());
  }
};
"""


@pytest.fixture(scope="module", autouse=True)
def providers_loaded():
    """Their slow import would otherwise count against the first test's waits."""
    import agents.llm.turn  # noqa: F401


@pytest.fixture
def chat(open_page, builder, crm, model):
    make.connection(builder, crm, name="My CRM")
    return open_page(builder, reverse("chat:new", args=[make.agent(builder, crm).slug]))


def send(page, text):
    box = page.get_by_role("textbox", name="Message", exact=True)
    box.fill(text)
    box.press("Enter")


def test_a_reply_streams_and_survives_a_reload_a_dropped_socket_and_stop(chat, model, monkeypatch):
    monkeypatch.setattr("runs.streaming.CHECKPOINT_SECONDS", 0.5)
    first, second, third = Hold(3), Hold(1), Hold(1)
    model.script(
        say("One **two**\n\nthree four", hold=first),
        say("Five six", hold=second),
        say("Seven eight", hold=third),
    )
    replies = chat.locator(".prose")
    send(chat, "Count")
    expect(replies).to_have_text(["One two three"])
    expect(chat.get_by_role("link", name="Count Sales Assistant")).to_be_visible()
    chat.add_init_script(SOCKET_SWITCH)
    chat.reload()
    expect(replies).to_have_text(["One two three"])
    first.release()
    expect(replies).to_have_text(["One two three four"])

    send(chat, "More")
    expect(replies.last).to_have_text("Five")
    chat.evaluate("window.isDown = true; sockets.forEach((socket) => socket.close())")
    expect(chat.get_by_text("Reconnecting…")).to_be_visible()
    second.release()
    send(chat, "Again")
    third.wait()
    chat.evaluate("window.isDown = false; dispatchEvent(new Event('online'))")
    expect(replies).to_have_text(["One two three four", "Five six", "Seven"])
    expect(chat.get_by_text("Reconnecting…")).to_be_hidden()

    chat.get_by_role("button", name="Stop").click()
    expect(chat.get_by_text("The run was stopped.")).to_be_visible()
    expect(chat.get_by_role("button", name="Stop")).to_be_hidden()
    expect(chat.locator(".bubble")).to_have_text(
        [re.compile(w) for w in ("Count", "More", "Again")]
    )
    assert third.abandoned.wait(30)


def test_words_that_are_not_stored_yet_reach_the_page_each_in_its_place(chat, model, monkeypatch):
    monkeypatch.setattr("runs.streaming.CHECKPOINT_SECONDS", 600)
    model.script(say("Hello."))
    send(chat, "Hi")
    expect(chat.locator(".prose")).to_have_text("Hello.")
    text = "Here is **the** plan for today:\n\n- call Ann first\n- then write to Bob later"
    model.script(say(text, pace=0.06, hold=Hold(len(text.split()))))
    send(chat, "Plan")
    expect(chat.locator(".prose li")).to_have_text(["call Ann first", "then write to Bob later"])
    expect(chat.locator(".prose p").last).to_have_text("Here is the plan for today:")


def test_focus_open_folds_and_typing_survive_updates(chat, builder, model):
    deletions = (("crm_delete_contact", {"id": each}) for each in "12")
    model.script(calls(("crm_whoami", {}), *deletions), say("All settled."))
    chat.add_init_script(SOCKET_SWITCH)
    chat.reload()
    send(chat, "Tidy up")
    reasons = chat.get_by_label("Reason (optional)")
    expect(reasons).to_have_count(2)
    chat.get_by_text("3 tool calls").click()
    chat.locator(".call > summary").first.click()
    reasons.last.fill("Not this")
    chat.evaluate("sockets.forEach((socket) => socket.close())")
    approve(builder, Pause.objects.first())
    expect(chat.locator(".call > summary .succeeded")).to_have_count(2)
    expect(chat.locator(".call").first.get_by_text("My CRM")).to_be_visible()
    expect(reasons).to_be_focused()
    expect(reasons).to_have_value("Not this")
    chat.get_by_role("button", name="Reject").click()
    expect(chat.locator(".prose")).to_have_text("All settled.")


def test_an_attachment_is_kept_and_hostile_markdown_stays_text(chat, model, site):
    bait = f"{site}/bait"
    hostile = f'<img src="{bait}" onerror="alert(1)">\n\n![chart]({bait}) [go](javascript:alert(1))'
    model.script(say(f'{hostile}\n\n<p hx-get="{bait}" hx-trigger="load">end</p>', pace=0.02))
    requested = []
    chat.on("request", lambda request: requested.append(request.url))
    file = {"name": "deals.csv", "mimeType": "text/csv", "buffer": b"deal,value\nTidewrack,5"}
    chat.locator("[type=file]").set_input_files(file)
    send(chat, "x" * 100_001)
    expect(chat.get_by_role("alert")).to_contain_text("at most 100,000 characters")
    assert len(chat.locator("textarea").input_value()) == 100_001
    send(chat, "Read this")
    expect(chat.locator(".prose")).to_contain_text("end</p>")
    expect(chat.locator(".prose a")).to_have_text(["chart"])
    assert bait not in requested
    with chat.expect_download() as download:
        chat.get_by_role("link", name="Download deals.csv").click()
    assert download.value.path().read_bytes() == file["buffer"]
    chat.get_by_role("button", name="deals.csv").click()
    expect(chat.get_by_role("cell", name="Tidewrack")).to_be_visible()


def test_a_picture_that_cannot_be_read_is_told_when_it_is_attached(open_page, builder, monkeypatch):
    monkeypatch.setattr("agents.loop.pictures.has_ocr", lambda: False)
    page = open_page(builder, reverse("chat:new", args=[make.agent(builder).slug]))
    notice, picker = page.get_by_text("cannot read pictures"), page.locator("[type=file]")
    picker.set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"a"})
    expect(notice).to_be_hidden()
    picker.set_input_files({"name": "b.jpg", "mimeType": "image/jpeg", "buffer": b"b"})
    expect(notice).to_be_visible()
    page.get_by_role("button", name="Remove b.jpg").click()
    expect(notice).to_be_hidden()


def test_a_starter_in_the_preview_leads_to_a_call_without_a_model(open_page, builder, crm):
    make.connection(builder, crm)
    agent = make.agent(builder, crm, only=["whoami"])
    page = open_page(builder, reverse("agents:edit", args=[agent.slug]))
    page.get_by_role("button", name="Whoami").click()
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("1 tool call")).to_be_visible()
    page.get_by_role("button", name="New Chat").click()
    expect(page.locator(".bubble")).to_have_count(0)
    expect(page.get_by_role("button", name="Whoami")).to_be_visible()
    send(page, "Who am I?")
    expect(page.locator(".bubble")).to_have_text([re.compile("Who am I")])
    page.goto(reverse("chat:new", args=[agent.slug]) + "?message=Suggested")
    page.get_by_role("button", name="Whoami").click()
    expect(page.locator(".bubble")).to_have_text(["Message: Whoami"])


def test_a_manager_follows_the_outline_live_and_stops_the_run(open_page, builder, teammate, model):
    hold = Hold()
    model.script(
        call("artifacts_list_artifacts", text="Private words", hold=hold),
        say("Private words", hold=Hold()),
    )
    run = send_message(start_conversation(teammate, make.agent(builder), "chat"), "Private")
    page = open_page(builder, reverse("monitor:run", args=[run.pk]))
    expect(page.get_by_text("Reply", exact=True)).to_have_count(1)
    hold.release()
    expect(page.get_by_text("List Artifacts")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".run-facts")).to_contain_text("Cancelled")
    assert "Private" not in page.content()


def test_home_sends_a_mention_and_a_file_to_coworker(open_page, builder, crm, model):
    model.script(say("Hello."))
    page = open_page(builder, "/")
    page.locator("[type=file]").set_input_files(
        {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Notes"}
    )
    page.keyboard.type("Mail me@crm.example with @crm_e")
    options = page.get_by_role("listbox").get_by_role("option")
    expect(options).to_have_text([re.compile("CRM: echo")])
    expect(page.get_by_role("combobox", name="Message")).to_have_attribute(
        "aria-activedescendant", options.get_attribute("id")
    )
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".bubble")).to_contain_text("Mail me@crm.example with @crm_echo")
    expect(page.locator(".prose")).to_have_text("Hello.")
    assert "notes.txt" in model.requests[0].user_messages[0]


def test_a_reply_is_copied_tried_again_edited_in_two_tabs_renamed_and_found(chat, model):
    reply = "Run **this**:\n\n```\nls <dir>\n```"
    model.script(say(reply), say("Zwei Straßen"), say("Drei Straßen"))
    chat.context.grant_permissions(["clipboard-read", "clipboard-write"])
    send(chat, "One")
    for name, copied in (("Copy reply", reply), ("Copy code", "ls <dir>")):
        chat.get_by_role("button", name=name).click()
        assert chat.evaluate("navigator.clipboard.readText()") == copied

    other = chat.context.new_page()
    other.goto(chat.url)
    other.get_by_role("button", name="Edit").click()
    other.keyboard.type(" more")
    chat.get_by_role("button", name="Try again").dblclick()
    for tab in (chat, other):
        expect(tab.locator(".prose")).to_have_text(["Zwei Straßen"])
        expect(tab.get_by_text("1 earlier attempt")).to_be_visible()
    expect(other.get_by_role("textbox", name="Message", exact=True)).to_have_value("One more")

    chat.get_by_role("button", name="Edit").click()
    chat.get_by_label("Edited message").fill("")
    chat.keyboard.press("Enter")
    expect(chat.get_by_text("Write a message first.")).to_be_visible()
    chat.keyboard.type("Three")
    chat.keyboard.press("Enter")
    expect(other.locator(".prose")).to_have_text(["Drei Straßen"])
    assert model.requests[-1].user_messages == ["Three"]

    chat.get_by_label("Conversation actions").click()
    chat.get_by_role("button", name="Rename").click()
    chat.get_by_label("Name", exact=True).fill("Roads")
    chat.keyboard.press("Enter")
    expect(chat.get_by_text("The conversation was renamed.")).to_be_visible()
    chat.get_by_label("Search conversations").fill("STRASSEN")
    chat.get_by_role("link", name="Roads Three Drei Straßen").click()
    expect(chat).to_have_url(re.compile(r"\?at=3$"))
