import pytest
from playwright.sync_api import expect

from agents.conversations import send_message, start_conversation
from approvals.models import Pause
from tests.support import make
from tests.support.model_server import call, calls, say
from tests.support.waiting import wait_for_status

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def assistant(site, builder, crm):
    make.connection(builder, crm)
    return make.agent(builder, crm)


def test_the_inbox_and_its_count_are_live_in_every_tab_and_keep_what_was_typed(
    open_page, assistant, admin, builder, crm, model, upstream
):
    def ask_to_delete(contact):
        model.script(call("crm_delete_contact", {"id": contact}))
        conversation = start_conversation(builder, assistant, "chat")
        return wait_for_status(send_message(conversation, "Delete"), "waiting")

    crm.tools.get(name="delete_contact").approvers.add(admin)
    model.respond_with(lambda request: say("Noted."))
    other_tab, inbox = open_page(admin, "/tools/"), open_page(admin, "/approvals/")
    expect(inbox.get_by_text("Nothing to approve")).to_be_visible()

    first = ask_to_delete("contact-1")
    card = inbox.locator(".pause.card", has_text="contact-1")
    card.get_by_label("Reason").fill("Still a customer")
    second = ask_to_delete("contact-2")
    expect(other_tab.locator("#approvals-count")).to_have_text("2")
    expect(inbox.locator(".pause.card")).to_have_count(2)
    expect(card.get_by_label("Reason")).to_be_focused()

    card.get_by_role("button", name="Reject").click()
    wait_for_status(first, "succeeded")
    assert "Still a customer" in model.requests[-1].tool_results[0]
    expect(other_tab.locator("#approvals-count")).to_have_text("1")
    expect(inbox.locator(".pause.card")).to_have_count(1)
    inbox.get_by_role("button", name="Approve").click()
    wait_for_status(second, "succeeded")
    expect(inbox.get_by_text("Nothing to approve")).to_be_visible()
    expect(other_tab.locator("#approvals-count")).to_be_hidden()
    assert [each.arguments for each in upstream.calls] == [{"id": "contact-2"}]


def test_a_signed_out_phone_approves_while_the_chat_resumes_live(
    open_page, assistant, builder, crm, model, upstream
):
    crm.tools.filter(name="delete_contact").update(approval="public")
    contact = "contact-" + "7" * 120
    model.script(call("crm_delete_contact", {"id": contact}), say("The contact is gone."))
    conversation = start_conversation(builder, assistant, "chat")
    clipboard = ["clipboard-read", "clipboard-write"]
    chat = open_page(builder, f"/chat/{conversation.pk}/", permissions=clipboard)
    send_message(conversation, "Delete that contact")
    chat.get_by_role("button", name="Copy public link").click()
    expect(chat.get_by_text("Copied.")).to_be_visible()
    expect(chat.locator("#approvals-count")).to_have_text("1")

    phone = open_page(None, chat.evaluate("navigator.clipboard.readText()"), **PHONE)
    expect(phone.get_by_text(contact)).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    phone.get_by_label("Your name").fill("Duty manager")
    phone.get_by_label("Your name").press("Enter")
    assert Pause.objects.get().is_pending and upstream.calls == []
    with phone.expect_request(lambda request: request.method == "POST") as decision:
        phone.get_by_role("button", name="Approve").tap()
    assert "referer" not in decision.value.all_headers()
    expect(phone.get_by_role("heading", name="Approved")).to_be_visible()

    expect(chat.get_by_text("The contact is gone.")).to_be_visible()
    expect(chat.locator(".pause")).to_contain_text("Approved by Duty manager (public link)")
    expect(chat.locator("#approvals-count")).to_be_hidden()
    assert [each.arguments for each in upstream.calls] == [{"id": contact}]


def test_a_person_allows_a_tool_for_a_chat_and_decides_several_calls_in_the_inbox(
    open_page, assistant, builder, model, upstream
):
    def delete(*contacts):
        return calls(*(("crm_delete_contact", {"id": each}) for each in contacts))

    model.script(delete("c-1", "c-2", "c-3"), say("Three are gone."))
    conversation = start_conversation(builder, assistant, "chat")
    wait_for_status(send_message(conversation, "Delete three"), "waiting")
    inbox = open_page(builder, "/approvals/")
    expect(inbox.get_by_role("button", name="Approve selected")).to_be_hidden()
    inbox.get_by_label("Select all 3").check()
    inbox.get_by_label("Select CRM").first.uncheck()
    inbox.get_by_role("button", name="Approve selected").dblclick()
    expect(inbox.get_by_text("Approved 2 calls.")).to_be_visible()
    expect(inbox.locator(".pause.card")).to_have_count(1)

    chat = open_page(builder, f"/chat/{conversation.pk}/")
    chat.get_by_role("button", name="Allow this tool for this chat").click()
    expect(chat.get_by_text("Three are gone.")).to_be_visible()
    model.script(delete("c-4"), say("That one too."))
    send_message(conversation, "One more")
    expect(chat.get_by_text("That one too.")).to_be_visible()
    assert len(upstream.calls) == 4
    chat.get_by_text("allowed for this chat").click()
    chat.get_by_role("button", name="Ask again for this tool").click()
    expect(chat.get_by_text("allowed for this chat")).to_be_hidden()


def test_adding_a_server_ends_where_an_admin_changes_which_tools_ask(
    open_page, site, admin, upstream
):
    upstream.add_tool("merge", annotations=None, description="Merge a pull request.")
    page = open_page(admin, "/tools/new/")
    page.get_by_label("Name").fill("Forge")
    page.get_by_label("URL").fill(upstream.url)
    page.get_by_label("Sign-in").select_option("api_key")
    page.get_by_role("button", name="Add server").click()
    page.get_by_role("button", name="Connect").click()
    page.get_by_label("API key").fill("builder-key")
    page.get_by_label("API key").press("Enter")
    asking = page.get_by_role("region", name="Ask first")
    expect(asking.get_by_role("listitem")).to_have_count(2)
    asking.get_by_label("Select all").check()
    asking.get_by_label("Select delete_contact").uncheck()
    page.get_by_role("button", name="Run without asking").click()
    expect(page.get_by_text("1 tool will run without asking.")).to_be_visible()
    expect(asking.get_by_role("listitem")).to_have_count(1)
