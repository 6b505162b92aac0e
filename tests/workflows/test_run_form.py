import pytest

from accounts.change_impact import impact_of_unsharing
from accounts.models import Level
from accounts.sharing import share
from core.errors import Refused
from pinkfish.access_preview.preview import broken_pins
from runs.models import Run
from runs.search import find_runs
from tests.support import make
from tests.support.workflows import COMPANY, LEAD, WHOAMI, run, workflow
from workflows.models import Workflow

SENTENCE = "Ask the workflow owner to share them, or select your own before running."
PAGE = "/workflows/new-lead/run/"


def received(upstream):
    return [each.credential for each in upstream.calls]


def test_all_missing_connections_are_named_before_any_step(
    builder, teammate, crm, upstream, signed_in
):
    make.agent(builder, make.server(builder, upstream, name="Mail"), name="Mailer")
    workflow(builder, WHOAMI, {"id": "ask", "agent": "mailer", "message": "Go"})
    client = signed_in(teammate)
    for response in (client.get(PAGE), client.post(PAGE)):
        assert f"Missing connections: CRM, Mail. {SENTENCE}" in response.text
    assert not Run.objects.exists()


def test_an_unattended_run_that_lacks_a_connection_fails_before_any_step(builder, crm):
    made = workflow(builder, {"id": "first", "code": "1"}, WHOAMI)
    failed = run(builder, made, attended=False)
    assert failed.error == f"Missing connections: CRM. {SENTENCE}"
    assert not failed.calls().exists()


def test_a_shared_pin_serves_the_runner(builder, teammate, crm, account, upstream):
    make.connection(teammate, crm)
    share(builder, account, teammate, Level.RUN)
    run(teammate, workflow(builder, WHOAMI, pin=account))
    assert received(upstream) == ["builder-key"]


def test_a_pin_never_falls_back_but_the_runner_may_select_their_own(
    builder, teammate, crm, account, upstream, signed_in
):
    own = make.connection(teammate, crm)
    workflow(builder, LEAD, inputs=COMPANY, pin=account)
    client, typed = signed_in(teammate), {"input-company": "Acme"}
    for pick in ("", account.pk):
        blocked = client.post(PAGE, typed | {f"connection-{crm.pk}": pick}).text
        assert SENTENCE in blocked
        assert 'value="Acme"' in blocked
        assert account.name not in blocked
    started = client.post(PAGE, typed | {f"connection-{crm.pk}": own.pk})
    make.work()
    assert received(upstream) == ["teammate-key"]
    assert 'CRM: create_lead <span class="muted">· lead<' in client.get(started.url).text


def test_with_several_connections_the_runner_must_select_one(builder, crm, account):
    make.connection(builder, crm, "service-key")
    with pytest.raises(Refused, match="Missing connections: CRM"):
        run(builder, workflow(builder, WHOAMI))


def test_a_workflow_that_is_switched_off_starts_no_run(builder, account):
    made = workflow(builder, WHOAMI)
    Workflow.objects.update(enabled=False)
    with pytest.raises(Refused, match="switched this workflow off"):
        run(builder, made)


def test_managers_see_that_a_run_happened_but_not_its_content(builder, teammate, crm, signed_in):
    make.connection(teammate, crm)
    done = run(teammate, workflow(builder, LEAD, inputs=COMPANY), {"company": "Private Ltd"})
    assert find_runs(builder).rows == [done]
    outline = signed_in(builder).get(f"/monitor/{done.pk}/")
    assert (outline.status_code, "Private Ltd" in outline.text) == (200, False)


def test_unsharing_a_pinned_connection_warns_of_the_workflow(builder, teammate, account):
    made = workflow(builder, WHOAMI, pin=account)
    assert [(pin.agent, pin.people) for pin in broken_pins(builder.organization)] == [
        (made, (teammate,))
    ]
    share(builder, account, teammate, Level.RUN)
    breakages = impact_of_unsharing(builder, account, teammate)
    assert ("workflow", "New lead", (teammate,)) in [(b.kind, b.name, b.people) for b in breakages]


def test_unsharing_a_workflow_warns_of_the_agent_that_calls_it(builder, teammate, account):
    made = workflow(builder, WHOAMI)
    make.agent(builder, made)
    breakages = impact_of_unsharing(builder, made, builder.organization)
    assert {each.name for each in breakages} == {"New lead", "Sales Assistant"}
