from django.utils import timezone
from playwright.sync_api import expect

from runs.models import Run
from tests.support.controls import press
from tests.support.model_server import call, say
from tests.support.waiting import wait_until
from tools.models import ServerTool
from triggers.schedule.models import Alarm
from triggers.schedule.tasks import fire_schedules
from workflows.models import Workflow


def ask_connect_and_approve(page, model):
    model.script(
        call("crm_create_lead", {"company": "Globex"}),
        call("crm_whoami"),
        say("The lead is there."),
    )
    page.get_by_role("textbox", name="Message", exact=True).fill("Create a lead for Globex")
    page.keyboard.press("Enter")
    page.get_by_label("API key").fill("teammate-key")
    press(page, "Connect")
    press(page, "Approve")
    expect(page.get_by_text("The lead is there.")).to_be_visible()


def save_and_publish(page):
    page.get_by_label("Conversation actions").click()
    page.get_by_role("link", name="Save as workflow").click()
    page.wait_for_url("**/from-chat/**")
    steps = page.get_by_role("list", name="Steps")
    expect(steps).to_contain_text("{{ inputs.company }}")
    expect(page.get_by_label("Default: Globex")).to_be_checked()
    page.get_by_label("Name").fill("Weekly lead")
    steps.get_by_role("checkbox").last.uncheck()
    expect(steps).to_contain_text("Left out")
    scripts = []
    page.route("**/htmx*.js", lambda route: scripts.append(route))
    page.get_by_role("button", name="Save draft").dblclick()
    expect(page.get_by_role("heading", level=1)).to_have_text("Weekly lead")
    expect(page.get_by_role("link", name="Schedule it")).to_be_hidden()
    page.locator("#publish").click()  # before the page's scripts have arrived
    scripts.pop().continue_()
    page.unroute("**/htmx*.js")
    expect(page.locator("#publish-state")).to_have_text("Version 1 is live")
    expect(page.get_by_role("region", name="Test").get_by_label("Company")).to_have_value("Globex")


def schedule(page):
    page.get_by_role("link", name="Schedule it").click()
    expect(page.get_by_text("(Europe/Berlin)")).to_be_visible()
    page.get_by_label("Cron expression", exact=True).fill("61 * * * *")
    expect(page.get_by_text("Bad minute")).to_be_visible()
    page.get_by_label("Repeat").select_option(label="Every Monday")
    page.get_by_label("At", exact=True).fill("07:30")
    expect(page.locator("schedule-times p", has_text="07:30 CE")).to_have_count(5)
    expect(page.get_by_label("Company")).to_have_value("Globex")
    page.get_by_label("Company").fill("Initech")
    press(page, "Continue")
    press(page, "Switch on")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()


def test_a_member_asks_coworker_connects_approves_saves_a_workflow_and_schedules_it(
    teammate, admin, crm, upstream, model, open_page
):
    crm.owner = admin
    crm.save()
    ServerTool.objects.filter(name="create_lead").update(approval="required")
    page = open_page(teammate, "/", timezone_id="Europe/Berlin")
    ask_connect_and_approve(page, model)
    requests = len(model.requests)
    save_and_publish(page)
    schedule(page)
    assert Alarm.objects.get().rule == "30 7 * * 1 Europe/Berlin"

    Alarm.objects.update(due_at=timezone.now())
    fire_schedules()
    runs = Run.objects.filter(surface="schedule")
    wait_until(runs.filter(status="waiting").exists)
    assert len(upstream.calls) == 2
    page.goto("/approvals/")
    press(page, "Approve")
    wait_until(runs.filter(status="succeeded").exists)
    ServerTool.objects.update(approval="none")
    page.go_back()
    press(page, "Test fire")
    press(page, "Fire")
    expect(page.locator("#history .badge")).to_have_text(["Succeeded", "Succeeded"])
    assert [(each.tool, each.account, each.arguments) for each in upstream.calls] == [
        ("create_lead", "teammate", {"company": "Globex"}),
        ("whoami", "teammate", {}),
        ("create_lead", "teammate", {"company": "Initech"}),
        ("create_lead", "teammate", {"company": "Initech"}),
    ]
    assert len(model.requests) == requests and Workflow.objects.count() == 1
