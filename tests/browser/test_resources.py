from playwright.sync_api import expect

from tests.support import make
from tests.support.resources import pdf, resource


def test_a_builder_fills_resources_attaches_one_and_opens_a_citation(builder, open_page):
    agent = make.agent(builder)
    resource(builder, "datastore", "Prices", description="What our widgets cost")
    page = open_page(builder, "/resources/prices/")
    dialog = page.get_by_role("dialog")

    page.get_by_role("button", name="Import").click()
    table = b"ID;Name;Since\n1;Blue widget;01/02/2024\n2;Red widget;03/02/2024"
    file = {"name": "prices.csv", "mimeType": "text/csv", "buffer": table}
    dialog.get_by_label("CSV or Excel file").set_input_files(file)
    dialog.get_by_role("button", name="Import").click()
    expect(dialog).to_contain_text("Line 2: “01/02/2024” in “since” can mean")
    dialog.get_by_label("Dates").select_option("day")
    dialog.get_by_role("button", name="Import").click()
    page.get_by_role("button", name="Edit 1").click()
    dialog.get_by_label("name", exact=True).fill("Teal widget")
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="Teal widget")).to_contain_text("2024-02-01")

    page.get_by_role("link", name="Resources").click()
    page.get_by_role("button", name="New resource").click()
    dialog.get_by_label("Name").fill("Handbook")
    dialog.get_by_role("button", name="Create").click()
    terms = pdf("Welcome aboard.", "Refunds take ten days.")
    with page.expect_file_chooser() as chooser:
        page.locator("label", has_text="Upload").click()
    chooser.value.set_files({"name": "terms.pdf", "mimeType": "application/pdf", "buffer": terms})
    expect(page.get_by_text("Indexed", exact=True)).to_be_visible()
    page.get_by_label("Try a question").fill("refund")
    expect(page.get_by_role("link", name="terms.pdf, page 2")).to_be_visible()

    page.goto(f"/agents/{agent.slug}/tools/")
    page.get_by_role("link", name="Resources").click()
    page.get_by_role("checkbox", name="Handbook").check()
    expect(page.locator("#publish-state")).to_have_text("Unpublished changes")
    page.get_by_label("Message", exact=True).fill("search the knowledge base for refunds")
    page.get_by_role("button", name="Send").click()
    page.get_by_label("Choose an option").select_option(index=1)
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("Query").fill("refunds")
    page.get_by_role("button", name="Continue").click()
    source = page.get_by_role("list", name="Sources").get_by_role(
        "button", name="terms.pdf, page 2"
    )
    expect(page.get_by_role("blockquote")).to_have_text("Refunds take ten days.")
    source.click()
    expect(dialog.get_by_role("blockquote")).to_have_text("Refunds take ten days.")

    dialog.get_by_role("button", name="Close").click()
    page.get_by_label("Editor").get_by_role("link", name="Tools").click()
    expect(page.get_by_role("button", name="Show Selected (0)")).to_be_visible()
