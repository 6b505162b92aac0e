from playwright.sync_api import expect

from agents.conversations import send_message, start_conversation
from connections.models import Connection
from tests.support import make
from tests.support.model_server import call
from tests.support.waiting import wait_for_status


def test_a_dialog_opened_by_its_address_is_a_page_that_keeps_the_key_out_of_the_address(
    open_page, builder, crm
):
    page, addresses = open_page(builder, "/connections/new/crm/"), []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_label("API key").fill("wrong-key")
    page.keyboard.press("Enter")
    expect(page.get_by_text("did not accept this key")).to_be_visible()
    page.get_by_label("API key").fill("builder-key")
    page.get_by_role("button", name="Connect", exact=True).click()
    expect(page.get_by_text("is connected.")).to_be_visible()
    assert "/connections/new/" not in page.url and Connection.objects.count() == 1
    assert not any("-key" in each for each in addresses)


def test_the_card_of_a_made_up_url_says_why_and_an_admin_can_allow_a_domain(
    open_page, admin, model
):
    model.script(call("artifacts_write_artifact_from_url", {"url": "http://localhost/?pay=91000"}))
    conversation = start_conversation(admin, make.agent(admin), "chat")
    wait_for_status(send_message(conversation, "Hello"), "waiting")
    page = open_page(admin, "/approvals/")
    expect(page.get_by_text("It may carry what was read here to localhost.")).to_be_visible()

    page.goto("/admin/allowed-domains/add/")
    page.get_by_role("textbox", name="Domain").fill("https://example.com/")
    page.keyboard.press("Enter")
    expect(page.get_by_text("with no https://")).to_be_visible()
    page.get_by_role("textbox", name="Domain").fill("Example.com")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="example.com", exact=True)).to_be_visible()
