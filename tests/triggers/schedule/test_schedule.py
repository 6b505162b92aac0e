from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.http import QueryDict
from django.utils import timezone

from accounts.sharing import unshare
from core.errors import Refused
from runs.models import Run
from tests.support import make, workflows
from tests.support.kinds import configured, make_due, settings_form
from triggers.lifecycle.actions import change_trigger, pause, resume, switch_on
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs
from triggers.schedule.kind import ScheduleForm, TimesForm
from triggers.schedule.tasks import fire_if_due, fire_schedules

NEW_YORK = "America/New_York"
GLOBEX = {"company": "Globex"}


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = utc("2026-06-01 08:10")

        def sweep_for(self, hours):
            for _ in range(hours * 6):
                self.now += timedelta(minutes=10)
                fire_schedules()

    made = Clock()
    monkeypatch.setattr(timezone, "now", lambda: made.now)
    return made


@pytest.fixture
def schedule(builder, new_lead):
    def make_schedule(cron="0 * * * *", **written):
        return configured(builder, "schedule", new_lead, cron=cron, inputs=GLOBEX, **written)

    return make_schedule


def run_times():
    return [f"{run.created_at:%H:%M}" for run in Run.objects.order_by("created_at")]


@pytest.mark.parametrize(
    ("night", "cron", "times_in_utc"),
    [
        ("2026-03-08", "30 2 * * *", ["07:00"]),
        ("2026-11-01", "30 1 * * *", ["05:30"]),
        ("2026-03-08", "*/30 * * * *", ["05:30", "06:00", "06:30", "07:00", "07:30", "08:00"]),
        ("2026-11-01", "*/30 * * * *", ["05:30", "06:00", "06:30", "07:00", "07:30", "08:00"]),
    ],
)
def test_it_fires_once_when_the_clocks_change(clock, schedule, night, cron, times_in_utc):
    clock.now = utc(f"{night} 05:00")
    schedule(cron, timezone=NEW_YORK)
    clock.sweep_for(hours=3)
    assert run_times() == times_in_utc


def test_a_catch_up_within_the_repeated_hour_is_not_followed_by_another(clock, schedule):
    clock.now = utc("2026-11-01 05:00")
    schedule("30 1 * * *", timezone=NEW_YORK)
    clock.now = utc("2026-11-01 06:00")
    clock.sweep_for(hours=1)
    assert run_times() == ["06:10"]


def test_downtime_is_caught_up_with_one_run(clock, schedule):
    schedule()
    clock.now += timedelta(days=3)
    clock.sweep_for(hours=1)
    assert run_times() == ["08:20", "09:00"]
    assert Run.objects.first().input == GLOBEX


def test_a_paused_schedule_does_not_catch_up(builder, clock, schedule):
    made = schedule()
    pause(builder, made)
    clock.sweep_for(hours=2)
    resume(builder, made)
    clock.sweep_for(hours=1)
    assert run_times() == ["11:00"]


def test_a_new_rule_applies_at_once_and_a_new_name_skips_no_run(builder, clock, schedule):
    made = schedule()
    unchanged = {"secrets": {}, "identity_provider": None}
    clock.now = utc("2026-06-01 09:00")
    change_trigger(builder, made, name="Renamed", settings=made.settings, **unchanged)
    fire_schedules()
    at_twenty = made.settings | {"cron": "20 * * * *"}
    change_trigger(builder, made, name="Renamed", settings=at_twenty, **unchanged)
    clock.sweep_for(hours=1)
    assert run_times() == ["09:00", "09:20"]


@pytest.mark.django_db(transaction=True)
def test_workers_that_all_find_it_due_make_one_run(schedule):
    made, together = schedule("0 0 1 1 *"), Barrier(4)
    make_due()

    def work(_):
        trigger = type(made).objects.get()
        together.wait()
        fire_if_due(trigger)
        connection.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert Run.objects.count() == 1


def test_it_stops_when_its_creator_loses_the_workflow(builder, teammate, organization, new_lead):
    made = configured(teammate, "schedule", new_lead, cron="@daily", inputs=GLOBEX)
    unshare(builder, new_lead, organization)
    make_due()
    fire_schedules()
    made.refresh_from_db()
    assert (made.state, Run.objects.count()) == ("stopped", 0)
    assert "no longer has access" in made.notice


def test_it_stops_and_says_why_when_an_input_that_it_sets_is_renamed(builder, new_lead, schedule):
    made = schedule()
    renamed = {"account": {"type": "string", "default": "nobody"}}
    workflows.republish(builder, new_lead, workflows.WHOAMI, inputs=renamed)
    made.refresh_from_db()
    assert made.state == "stopped" and "It sets the input “company”" in made.notice
    with pytest.raises(Refused, match="company"):
        switch_on(builder, made)
    mended = made.settings | {"inputs": {"account": "Globex"}}
    change_trigger(builder, made, name="x", settings=mended, secrets={}, identity_provider=None)
    switch_on(builder, made)
    make_due()
    fire_schedules()
    assert Run.objects.get().input == {"account": "Globex"}


def test_a_value_for_a_version_that_is_not_accepted_yet_is_not_dropped(schedule):
    made = schedule()
    made.save_changes({"settings": made.settings | {"inputs": GLOBEX | {"limit": 5}}})
    make_due()
    fire_schedules()
    made.refresh_from_db()
    assert made.state == "stopped" and "“limit”" in made.reason and not Run.objects.exists()


def test_its_creator_hears_when_a_new_version_needs_another_input(builder, new_lead, schedule):
    made = schedule()
    inputs = workflows.COMPANY | {"region": {"type": "string"}}
    workflows.republish(builder, new_lead, workflows.WHOAMI, inputs=inputs)
    make_due()
    fire_schedules()
    made.refresh_from_db()
    assert made.notice == "A scheduled run could not start. region: This input is required."


def test_an_agent_gets_the_fixed_message_which_is_no_unsafe_input(builder):
    made = configured(builder, "schedule", make.agent(builder), cron="hourly", message="Report.")
    make_due()
    fire_schedules()
    assert Run.objects.get().input["message"] == "Report."
    assert find_unsafe_inputs(made, published_dependencies(made)) == []


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (("  0  9 * *\tmon-fri ", "america/new_york"), ("0 9 * * mon-fri", NEW_YORK)),
        (("@Daily", "New York"), ("0 0 * * *", NEW_YORK)),
        (("0 9 ? * 1", "utc"), ("0 9 * * 1", "UTC")),
    ],
)
def test_times_are_read_as_people_type_them(typed, stored):
    form = TimesForm(dict(zip(("cron", "timezone"), typed, strict=True)))
    assert form.is_valid()
    assert tuple(form.cleaned_data.values()) == stored


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"cron": "* * * * * *"}, "Write five fields"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "0 0 31 2 *"}, "Bad day-of-month"),
        ({"timezone": "../../etc/passwd"}, "There is no time zone"),
        ({"inputs": {}}, "'company' is a required property"),
        ({"inputs": GLOBEX | {"PCID": "x"}}, "'PCID' was unexpected"),
        ({"inputs": ["Globex"]}, "Expected names"),
    ],
)
def test_a_mistake_is_named(builder, new_lead, written, message):
    good = {"cron": "@daily", "inputs": GLOBEX}
    [[error]] = settings_form(builder, "schedule", new_lead, **good | written).errors.values()
    assert message in error


def test_the_page_has_a_field_for_each_input(schedule):
    made = schedule()
    assert 'name="inputs-company" value="Globex"' in str(
        ScheduleForm(initial=made.settings, trigger=made)
    )
    form = ScheduleForm(QueryDict("cron=@daily&timezone=UTC&inputs-company=Initech"), trigger=made)
    assert form.is_valid()
    assert form.cleaned_data["inputs"] == {"company": "Initech"}


def test_the_next_five_times_are_shown_in_the_chosen_zone(builder, signed_in, clock):
    clock.now = utc("2026-03-06 12:00")
    query = {"cron": "30 2 * * *", "timezone": NEW_YORK}
    page = signed_in(builder).get("/triggers/schedule/next-times/", query).text
    assert page.count(" 2026, ") == 5
    assert "Sat 07 Mar 2026, 02:30 EST" in page
    assert "Sun 08 Mar 2026, 03:00 EDT" in page
