import csv
import io
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from accounts.members import set_team_members
from agents.coworker import coworker_of
from agents.models import DailyUsage, LanguageModel
from agents.versions import delete_with_versions
from pinkfish.operations.retention import delete_older_than
from runs.models import Run
from tests.support import make, workflows
from tests.support.model_server import Tokens, call, say

pytestmark = pytest.mark.postgres

DOLLAR = Tokens(800, 100)


@pytest.fixture
def agent(builder, model):
    LanguageModel.objects.update(input_usd=1000, output_usd=2000)
    model.respond_with(lambda request: say("Done.", tokens=DOLLAR))
    for name in ("Sales", "Support"):
        team = builder.organization.teams.create(slug=name.lower(), name=name)
        set_team_members("operator", team, [builder])
    return make.agent(builder, name="=Helper")


@pytest.fixture
def figures(signed_in):
    def read(member, **query):
        page = signed_in(member).get("/monitor/usage/", query).context
        charts = {x.name: {bar.label: bar.shown_cost for bar in x.bars} for x in page["charts"]}
        return {"total": page["total"].shown_cost, **charts}

    return read


def exported(browser):
    return list(
        csv.DictReader(io.StringIO(browser.get("/monitor/usage/export/").getvalue().decode()))
    )


def test_usage_is_split_four_ways_and_two_teams_do_not_double_the_total(
    admin, builder, teammate, agent, model, figures
):
    model.script(call(f"agent_{agent.slug}", {"message": "Help"}, tokens=DOLLAR))
    make.chat(builder, make.agent(builder, agent, name="Lead"))
    make.chat(teammate, coworker_of(teammate.organization_id))
    assert figures(admin) == {
        "total": "$4.00",
        "team": {"Sales": "$3.00", "Support": "$3.00", "No team": "$1.00"},
        "member": {builder.email: "$3.00", teammate.email: "$1.00"},
        "agent": {"Lead": "$2.00", "=Helper": "$1.00", "Coworker": "$1.00"},
        "model": {"Stand-in": "$4.00"},
    }


def test_others_see_the_usage_of_the_runs_that_they_may_see(
    admin, builder, teammate, outsider, agent, figures, signed_in
):
    make.chat(teammate, agent)
    step = {"id": "ask", "agent": agent.slug, "message": "Hello"}
    workflows.run(admin, workflows.workflow(teammate, step))
    make.chat(admin, make.agent(admin, name="Private"))
    assert figures(builder)["member"] == {teammate.email: "$1.00"}
    assert figures(teammate)["member"] == {teammate.email: "$1.00", admin.email: "$1.00"}
    assert "team" not in figures(teammate) and figures(outsider)["total"] == "$0.00"
    [row] = exported(signed_in(builder))
    assert "teams" not in row and row["member"] == teammate.email


def test_a_sum_with_an_unknown_part_says_so_on_the_page_and_in_the_csv(
    admin, builder, teammate, agent, figures, signed_in
):
    make.chat(builder, agent)
    LanguageModel.objects.update(input_usd=None, output_usd=None)
    make.chat(teammate, agent)
    assert figures(admin)["total"] == "$1.00 +\xa0unknown"
    assert figures(admin)["member"] == {builder.email: "$1.00", teammate.email: "Unknown"}
    assert [list(row.values())[1:] for row in exported(signed_in(admin))] == [
        [builder.email, "Sales; Support", "'=Helper", "Stand-in", "900", "1"],
        [teammate.email, "", "'=Helper", "Stand-in", "900", "unknown"],
    ]


def test_usage_outlasts_its_runs_agent_team_and_model(admin, builder, agent, figures):
    make.chat(builder, agent)
    delete_older_than(timezone.now() + timedelta(days=1))
    delete_with_versions(builder, agent)
    LanguageModel.objects.all().delete()
    builder.organization.teams.filter(slug="sales").delete()
    builder.organization.teams.update(name="Care")
    assert not Run.objects.exists() and figures(admin) == {
        "total": "$1.00",
        "team": {"Sales (deleted)": "$1.00", "Care": "$1.00"},
        "member": {builder.email: "$1.00"},
        "agent": {"=Helper (deleted)": "$1.00"},
        "model": {"Stand-in (deleted)": "$1.00"},
    }


def test_a_period_is_chosen_and_more_runs_add_no_rows(admin, builder, agent, figures, signed_in):
    for _ in range(3):
        make.chat(builder, agent)
    earlier = timezone.now().date() - timedelta(days=40)
    assert DailyUsage.objects.update(day=earlier) == 1
    periods = ("", "30d", "90d", f"{earlier:%Y-%m}")
    totals = [figures(admin, period=each)["total"] for each in periods]
    assert totals == ["$0.00", "$0.00", "$3.00", "$3.00"]
    with CaptureQueriesContext(connection) as queries:
        assert signed_in(admin).get("/monitor/usage/?period=90d&measure=tokens").status_code == 200
    assert not [each for each in queries if "runs_run" in each["sql"]]
    assert "valid choice" in signed_in(admin).get("/monitor/usage/?period=0000-13").text
