"""An invoice becomes typed fields that are checked against a workbook of 50,000 orders."""

import json
import re
from functools import cache
from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from accounts.models import Member
from agents.conversations import send_with_files, start_conversation
from agents.models import LanguageModel
from core.web.uploads import File
from pinkfish.demo.install import install_demo
from runs.models import Run
from tests.support import invoices, make
from tests.support.model_server import call, say
from tests.support.workflows import workflow

SLOW = {"timeout": 90_000}
CHECK = {
    "id": "check",
    "tool": "data-analysis_query",
    "arguments": {
        "sql": "SELECT total - ordered, (SELECT count(*) FROM orders) "
        "FROM invoice JOIN orders USING (purchase_order)",
        "tables": {"orders": "{{ inputs.orders }}", "invoice": ["{{ steps.fields }}"]},
    },
}


@cache
def workbook():
    import xlsxwriter

    with xlsxwriter.Workbook(file := BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["purchase_order", "ordered"])
        for number in range(1, 50_001):
            sheet.write_row(number, 0, [f"PO-{number}", 1144.5 if number == 48213 else number])
    return file.getvalue()


def read_like_a_model(request):
    """It answers from the request's text. Of a picture, it can tell only that it is upright."""
    if request.images:
        picture = Image.open(BytesIO(request.images[0][1]))
        return say(json.dumps(invoices.FIELDS) if picture.height > picture.width else "Unreadable.")
    text = request.user_messages[0]
    total = re.search(r"Total: ?([\d,.]+)", text)
    number, order = (re.search(rf"{start}-\d+", text)[0] for start in ("INV", "PO"))
    amount = float(total[1].replace(",", ""))
    return say(json.dumps({"invoice_number": number, "purchase_order": order, "total": amount}))


def choose(page, label, name, content):
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "", "buffer": content})


@pytest.mark.parametrize(
    "name, make_invoice, sees, pictures",
    [
        ("invoice.pdf", invoices.text_pdf, None, 0),
        ("scan.pdf", invoices.scan, False, 0),
        ("photo.jpg", invoices.photo, None, 1),
    ],
)
def test_an_invoice_becomes_fields_that_are_checked_against_a_workbook(
    builder, model, open_page, name, make_invoice, sees, pictures
):
    LanguageModel.objects.update(sees_images=sees)
    model.respond_with(read_like_a_model)
    fields = {"id": "fields", "agent": make.agent(builder).slug, "message": "Read this invoice."}
    fields |= {"files": ["{{ inputs.invoice }}"], "output_schema": invoices.SCHEMA}
    made = workflow(
        builder,
        fields,
        CHECK,
        inputs={"invoice": {"type": "file"}, "orders": {"type": "file"}},
        output={"fields": "{{ steps.fields }}", "check": "{{ steps.check.rows[0] }}"},
    )
    page = open_page(builder, f"/workflows/{made.slug}/run/")
    choose(page, "Invoice", name, make_invoice())
    choose(page, "Orders", "orders.xlsx", workbook())
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator(".run-facts")).to_contain_text(re.compile("Succeeded|Failed"), **SLOW)
    run = Run.objects.get()
    assert run.output == {"fields": invoices.FIELDS, "check": [140, 50_000]}, run.error
    expect(page.get_by_role("link", name=f"Download {name}")).to_be_visible()
    assert len(model.requests[-1].images) == pictures
    expect(page.locator("pre").last).to_contain_text('"invoice_number": "INV-2041"')


def test_the_demo_checks_its_invoice_with_no_model(open_page):
    install_demo()
    page = open_page(Member.objects.get(user__email="teammate@demo.example"), "/resources/samples/")
    with page.expect_download() as downloaded:
        page.get_by_role("link", name="Download").click()
    page.goto("/workflows/check-an-invoice/run/")
    choose(page, "Invoice", "invoice.pdf", downloaded.value.path().read_bytes())
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_label("Purchase order")).to_have_value("PO-48213", **SLOW)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("It asks for 140.00 more than").last).to_be_visible(**SLOW)


def test_an_approval_card_shows_the_file_that_would_be_sent(builder, crm, model, open_page):
    make.connection(builder, crm)

    def send_it(request):
        file = re.search(r"\(id (.+?)\)", request.user_messages[0])[1]
        return call("crm_delete_contact", {"id": f"artifact-base64:{file}"})

    model.respond_with(send_it)
    talk = start_conversation(builder, make.agent(builder, crm), "chat")
    make.work(send_with_files(talk, "Send it.", [File("invoice.pdf", invoices.text_pdf())]))
    page = open_page(builder, f"/chat/{talk.pk}/")
    card = page.get_by_role("group", name="File")
    expect(card.get_by_role("img", name="The first page")).to_have_js_property(
        "naturalHeight", 1568
    )
    card.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("dialog")).to_contain_text("INV-2041")
