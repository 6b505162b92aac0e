import pytest
from playwright.sync_api import expect

from tests.support import make
from tests.support.controls import insert, press
from tests.support.publishing import publish
from tests.support.workflows import COMPANY, LEAD, WHOAMI, workflow
from tools.servers.sync import sync_server
from workflows.models import Workflow


@pytest.fixture
def account(builder, crm):
    return make.connection(builder, crm)


def add_tool(page, name):
    press(page, "Call a tool")
    page.get_by_role("searchbox").fill(name)
    expect(page.locator("[data-pick]")).to_have_count(1)
    page.locator("[data-pick]").click()
    return page.get_by_role("listitem", name=f"Step {name}")


def saved_content(page):
    expect(page.locator("#save-state")).to_have_text("Saved")
    return Workflow.objects.get().content


def test_a_builder_builds_tests_publishes_and_runs_a_workflow(
    builder, account, upstream, open_page
):
    upstream.add_tool("find_deals", handler=lambda call: {"deals": [{"size": 5}, {"size": 50}]})
    sync_server(account.server, account)
    page = open_page(builder, "/workflows/")
    press(page, "New workflow")
    page.get_by_label("Name").fill("Big deals")
    press(page, "Create workflow")

    add_tool(page, "find_deals")
    page.get_by_label("Connection for CRM").select_option(label="builder account")
    test = page.get_by_role("region", name="Test")
    test.get_by_label("Run writes without asking").check()
    press(test, "Run test")
    expect(test.locator(".run-facts")).to_contain_text("Succeeded")

    lead = add_tool(page, "create_lead")
    lead.get_by_label("Repeat for each item").check()
    insert(lead, "List", "find_deals › deals")
    lead.get_by_label("Run only if").check()
    insert(lead, "Value to check", "item › size")
    lead.get_by_label("Test", exact=True).select_option(label="is more than")
    lead.get_by_label("Compared with", exact=True).fill("10")
    insert(lead, "Company", "New input")
    expect(page.get_by_label("Input name")).to_have_value("company")
    page.keyboard.type(" Ltd")
    test.get_by_label("Company").fill("Acme")
    lead.get_by_label("Approval").select_option(label="Needs approval")
    press(page, "Add output")
    insert(page.get_by_role("region", name="Output"), "Value", "create_lead")
    press(test, "Run test")
    expect(test.get_by_role("button", name="Approve")).to_be_visible()
    press(test, "Approve")
    expect(test.locator(".run-facts")).to_contain_text("Succeeded")

    publish(page, 1)
    assert Workflow.objects.get().published.pins == {f"server:{account.server_id}": str(account.pk)}
    page.goto("/workflows/")
    page.get_by_role("link", name="Run Big deals").click()
    page.get_by_label("Company").fill("Globex")
    press(page, "Run")
    press(page, "Approve")
    expect(page.get_by_role("heading", name="Output")).to_be_visible()
    leads = [each.arguments for each in upstream.calls if each.tool == "create_lead"]
    assert leads == [{"company": "Acme Ltd"}, {"company": "Globex Ltd"}]


def test_steps_move_by_keyboard_references_follow_a_new_name_and_yaml_loses_nothing(
    builder, account, open_page
):
    code = {"id": "count", "code": "len(name)", "values": {"name": "{{ steps.who }}"}}
    workflow(builder, WHOAMI, LEAD, code, inputs=COMPANY)
    page = open_page(builder, "/workflows/new-lead/")
    page.get_by_role("button", name="Move who down").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert [step["id"] for step in saved_content(page)["steps"]] == ["lead", "count", "who"]
    count = page.get_by_role("listitem", name="Step count")
    count.get_by_text("Needs attention").click()
    expect(count).to_contain_text("There is no earlier step “who”.")
    press(page, "Move who up")
    page.get_by_label("Input name").fill("firm")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Type", exact=True)).to_be_focused()
    assert saved_content(page)["steps"][0]["arguments"] == {"company": "{{ inputs.firm }}"}

    page.get_by_role("link", name="YAML").click()
    source = page.get_by_label("Inputs, steps and output")
    mistaken = source.input_value() + "outptu: done\n"
    source.fill(mistaken)
    expect(page.locator("#save-problem")).to_contain_text("outptu: This key is not known here.")
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(source).to_have_value(mistaken)
    source.fill(mistaken.replace("outptu", "output"))
    page.get_by_role("link", name="Steps").click()
    expect(page.get_by_label("Output value", exact=True)).to_have_value("done")


def test_what_is_typed_into_the_test_form_survives_its_refresh(builder, account, open_page):
    workflow(builder, LEAD, inputs=COMPANY)
    page = open_page(builder, "/workflows/new-lead/")
    test = page.get_by_role("region", name="Test")
    test.get_by_label("Company").wait_for()

    def type_meanwhile(route):
        test.get_by_label("Company").fill("Acme")
        route.continue_()

    page.route("**/test/fields/", type_meanwhile)
    press(page, "Add input")
    expect(test.get_by_label("Input", exact=True)).to_be_visible()
    expect(test.get_by_label("Company")).to_have_value("Acme")
    expect(test.get_by_label("Company")).to_be_focused()


def test_long_numbers_keep_their_digits_when_the_steps_are_edited(builder, account, open_page):
    long_id = 2**60 + 1
    values = {"id": long_id, "name": "{{ inputs.company }}"}
    workflow(
        builder, {"id": "pair", "code": "id", "values": values}, inputs=COMPANY, output=long_id
    )
    page = open_page(builder, "/workflows/new-lead/")
    page.get_by_label("Input name").fill("firm")
    page.keyboard.press("Tab")
    content = saved_content(page)
    assert content["steps"][0]["values"] == {"id": long_id, "name": "{{ inputs.firm }}"}
    assert content["output"] == long_id
    page.get_by_label("Output value", exact=True).fill(f"[{long_id + 1}]")
    assert saved_content(page)["output"] == [long_id + 1]


def test_a_condition_follows_the_type_of_its_value_and_a_step_moves_into_a_group(
    builder, account, open_page
):
    inputs = {"postcode": {"type": "string"}, "amount": {"type": "number"}}
    workflow(builder, WHOAMI, inputs=inputs)
    page = open_page(builder, "/workflows/new-lead/")
    press(page, "Branch")
    branch = page.get_by_role("listitem", name="Step branch")
    compared = branch.get_by_label("Compared with", exact=True)
    insert(branch, "Value to check", "postcode")
    branch.get_by_label("Test", exact=True).select_option(label="is")
    compared.fill("10115")
    assert saved_content(page)["steps"][1]["if"] == '{{ inputs.postcode == `"10115"` }}'
    insert(branch, "Value to check", "amount")
    assert saved_content(page)["steps"][1]["if"] == "{{ inputs.amount == `10115` }}"
    branch.get_by_label("Test", exact=True).select_option(label="is less than")
    compared.fill("10,000")
    expect(branch).to_contain_text("“10,000” is not a number.")

    press(page.get_by_label("The steps at a glance"), "who")
    who = page.get_by_role("listitem", name="Step who")
    who.get_by_text("More options").click()
    who.get_by_label("Approvers").fill("Builder <Builder@example.com>")
    who.get_by_label("Belongs to").select_option(label="branch, otherwise")
    [group] = saved_content(page)["steps"]
    assert group["else"] == [WHOAMI | {"approvers": ["builder@example.com"]}]
