import threading
from itertools import islice

from playwright.sync_api import expect

from tests.support import make
from tests.support.files import zipped
from tests.support.resources import pdf, resource
from tools.resources.datastore import imports
from tools.resources.datastore.records import put_records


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


def test_many_files_go_up_with_progress_and_a_person_picks_an_encoding(builder, open_page):
    handbook = resource(builder, "knowledge_base", "Handbook")
    page = open_page(builder, "/resources/handbook/")
    report, dialog = page.locator("#upload-report"), page.get_by_role("dialog")
    contents = {f"note {number}.txt": b"A note" for number in range(21)}
    contents |= {"a.zip": zipped({"a.txt": "Иванов".encode("cp1251")}), "run.exe": b"x"}
    files = [{"name": name, "mimeType": "", "buffer": each} for name, each in contents.items()]

    held = []
    page.route("**/upload/", lambda route: held.append(route))
    with page.expect_request("**/upload/"):
        page.locator("#upload input[type=file]").set_input_files(files)
    expect(report).to_contain_text("Uploading: 0 of 23 files.")
    with page.expect_request("**/upload/"):
        held[0].continue_()
    expect(report).to_contain_text("Uploading: 20 of 23 files.")
    held[1].abort()
    expect(report).to_contain_text("broke off at “note 20.txt”, with 3 files to go")
    page.unroute("**/upload/")
    expect(page.get_by_role("button", name="note 0.txt", exact=True)).to_be_visible()

    page.locator("#upload input[type=file]").set_input_files(files[20:])
    expect(report).to_contain_text("2 files were uploaded.")
    expect(report).to_contain_text("“run.exe” is not a PDF")
    expect(page.get_by_text("Indexed", exact=True)).to_have_count(21)
    page.get_by_role("button", name="Pick an encoding").click()
    dialog.get_by_label("Encoding").select_option("windows-1251")
    expect(dialog).to_contain_text("Иванов")
    dialog.get_by_role("button", name="Use this encoding").click()
    expect(page.get_by_text("Indexed", exact=True)).to_have_count(22)
    assert handbook.files.get(name="a.txt").passages.get().text == "Иванов"


def test_a_large_import_shows_its_progress_and_then_its_records(builder, open_page, monkeypatch):
    put_records(builder, resource(builder, "datastore", "Prices"), {"old": {"price": 1}})
    released = threading.Event()

    def hold(self):
        yield from islice(batches := unheld(self), 1)
        released.wait(30)
        yield from batches

    unheld = imports._Import._batches
    monkeypatch.setattr(imports._Import, "_batches", hold)
    monkeypatch.setattr(imports, "AT_ONCE_BYTES", 0)
    page = open_page(builder, "/resources/prices/")
    dialog = page.get_by_role("dialog")
    page.get_by_role("button", name="Import").click()
    table = "id,price\n" + "".join(f"{n},${n}.50\n" for n in range(3_000))
    file = {"name": "prices.csv", "mimeType": "text/csv", "buffer": table.encode()}
    dialog.get_by_label("CSV or Excel file").set_input_files(file)
    dialog.get_by_label("Delete the present records first").check()
    dialog.get_by_role("button", name="Import").dblclick()
    expect(page.get_by_text("2,500 of 3,000 records")).to_be_visible(timeout=20_000)
    expect(page.get_by_role("rowheader", name="old")).to_be_visible()
    released.set()
    expect(page.get_by_text("Imported 3,000 records")).to_be_visible(timeout=20_000)
    expect(page.get_by_role("cell", name="49.5")).to_be_visible()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_text("Imported 3,000 records")).to_be_hidden()
