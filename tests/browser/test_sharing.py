from playwright.sync_api import expect

from accounts.sharing import unshare
from tests.support import make
from tests.support.model_server import call, say


def send(page, model):
    model.script(call("crm_whoami"), say("That is all."))
    page.get_by_label("Message", exact=True).fill("Who am I?")
    page.get_by_role("button", name="Send").click()


def test_sharing_an_agent_shows_its_broken_pin_and_one_click_mends_it(
    open_page, builder, teammate, crm, model, upstream
):
    make.connection(teammate, crm)
    agent = make.agent(builder, crm, pin=make.connection(builder, crm), shared=False)
    editor = open_page(builder, f"/agents/{agent.slug}/")
    editor.get_by_role("link", name="Sharing").click()
    expect(editor.get_by_role("row", name=builder.email)).to_contain_text("Pinned account")
    editor.locator(".editor-head").get_by_role("button", name="Share").click()
    dialog = editor.get_by_role("dialog")
    dialog.get_by_label("People, team or organization").select_option(label=teammate.email)
    dialog.get_by_role("button", name="Share", exact=True).click()
    expect(dialog.get_by_role("row", name=teammate.email)).to_contain_text("Broken pin")
    dialog.get_by_role("button", name="Close").click()
    row = editor.get_by_role("row", name=teammate.email)
    expect(row).to_contain_text("Broken pin")
    warning = editor.get_by_text(f"The pin on CRM does not work for {teammate.email}")
    expect(warning).to_be_visible()

    chat = open_page(teammate, f"/chat/new/{agent.slug}/")
    send(chat, model)
    expect(chat.get_by_text("That is all.")).to_have_count(1)
    expect(chat.get_by_role("log")).to_contain_text('The connection pinned to "CRM" is no longer')
    assert upstream.calls == []

    editor.get_by_role("button", name="Share the connection too").click()
    expect(row).to_contain_text("Pinned account")
    expect(warning).to_be_hidden()
    send(chat, model)
    expect(chat.get_by_text("That is all.")).to_have_count(2)
    assert [each.credential for each in upstream.calls] == ["builder-key"]

    editor.goto("/connections/")
    editor.get_by_label("More for builder account").click()
    editor.get_by_role("button", name="Share", exact=True).click()
    editor.get_by_role("button", name=f"Remove {teammate.email}").click()
    expect(editor.get_by_role("dialog")).to_contain_text("Sales Assistant")
    editor.get_by_role("button", name="Stop sharing").click()
    expect(editor.get_by_role("list", name="Who has access")).not_to_contain_text(teammate.email)

    send(chat, model)
    expect(chat.get_by_text("That is all.")).to_have_count(3)
    assert len(upstream.calls) == 1


def test_server_is_added_and_connected_in_its_page_and_from_the_chat(
    open_page, builder, teammate, model, upstream
):
    page = open_page(builder, "/tools/new/")
    page.get_by_label("Name").fill("CRM")
    page.get_by_label("URL").fill(upstream.url)
    page.get_by_label("Sign-in").select_option("api_key")
    page.get_by_label("Share with the whole organization").check()
    page.get_by_role("button", name="Add server").click()
    page.get_by_role("button", name="Connect", exact=True).click()
    page.get_by_label("API key").fill("builder-key")
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem").filter(has_text="delete_contact")).to_contain_text(
        "Needs approval"
    )

    page.get_by_label("More for CRM (").click()
    page.locator("#connections").get_by_role("button", name="Share").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("People, team or organization").select_option(label="Everyone in Acme")
    expect(dialog.get_by_text("Consider a service account")).to_be_visible()
    dialog.get_by_role("button", name="Share", exact=True).click()
    expect(page.locator("#connections")).to_contain_text("Shared with everyone")
    unshare(builder, builder.connections.get(), builder.organization)

    agent = make.agent(builder, builder.servers.get())
    chat = open_page(teammate, f"/chat/new/{agent.slug}/")
    send(chat, model)
    chat.get_by_label("API key").fill("teammate-key")
    chat.get_by_role("button", name="Connect", exact=True).click()
    expect(chat.get_by_text("That is all.")).to_be_visible()
    assert [each.credential for each in upstream.calls] == ["teammate-key"]
