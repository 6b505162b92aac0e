from playwright.sync_api import expect

from tests.browser.test_workflows import insert, press, saved_content
from tests.support import make
from tests.support.publishing import publish
from tests.support.workflows import workflow


def add_field(form, name, kind="Text", button="Add field"):
    press(form, button)
    form.page.keyboard.type(name)
    form.page.keyboard.press("Tab")
    form.page.locator("select:focus").select_option(label=kind)


def test_an_output_schema_is_built_in_a_form(builder, open_page):
    agent = make.agent(builder)
    page = open_page(builder, f"/agents/{agent.slug}/")
    form = page.get_by_role("group", name="Output schema")
    add_field(form, "due date", "Date")
    form.get_by_label("May be empty").check()
    add_field(form, "lines", "Table")
    add_field(form, "amount", "Number", "Add a field inside")
    add_field(form, "lines")  # taken, so it keeps the name that it came with
    press(form, "Remove the field field")
    publish(page, 2)
    expect(page.get_by_text("Version 2 is live.")).to_be_visible()
    agent.refresh_from_db()
    schema = agent.published.output_schema
    assert (list(schema["properties"]), schema["required"]) == (["due_date", "lines"], ["lines"])
    assert schema["properties"]["due_date"] == {"type": ["string", "null"], "format": "date"}
    assert schema["properties"]["lines"]["items"]["properties"] == {"amount": {"type": "number"}}


def test_later_steps_find_an_agent_steps_fields_under_insert(builder, open_page):
    asking = {"agent": make.agent(builder).slug, "message": "Read it."}
    steps = [{"id": "first", **asking}, {"id": "second", **asking}]
    made = workflow(builder, *steps, inputs={"invoice": {"type": "file"}})
    page = open_page(builder, f"/workflows/{made.slug}/")
    first, second = (page.get_by_role("listitem", name=f"Step {each['id']}") for each in steps)
    for step in (first, second):
        step.locator("summary").first.click()
    insert(first, "Files (optional)", "invoice")
    add_field(first, "total", "Number")
    insert(second, "Message", "first › total")
    saved = saved_content(page)["steps"]
    assert saved[0]["files"] == ["{{ inputs.invoice }}"]
    assert "{{ steps.first.total }}" in saved[1]["message"]
