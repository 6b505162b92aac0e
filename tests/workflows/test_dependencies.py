"""Every page and check that looks inside nested workflows sees what a run really reaches."""

import pytest

from accounts.change_impact import impact_of_deleting
from accounts.models import Level
from accounts.sharing import share
from agents.loop.delegation import MAX_DEPTH
from pinkfish.access_preview.preview import build_previews
from tests.support import make, model_server
from tests.support.triggers import trigger
from tests.support.workflows import COMPANY, republish, run, workflow
from triggers.firing.start import fire_by_hand
from triggers.review.consent import ReviewForm
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs
from workflows.models import Workflow
from workflows.starting import check_connections

ACME = {"company": "Acme"}
SPLICE = {"id": "lead", "tool": "crm_create_lead", "arguments": {"company": "{{inputs.company}}!"}}


def call(inner, **fields):
    arguments = {"company": "{{ inputs.company }}"}
    step = {"id": inner.slug.replace("-", ""), "tool": f"workflow_{inner.slug}"}
    return step | {"arguments": arguments} | fields


def nest(owner, depth):
    """Workflows that call one another, outermost first. Only the innermost uses the CRM."""
    chain = [workflow(owner, SPLICE, name="Inner", inputs=COMPANY)]
    for level in range(depth - 1, 0, -1):
        chain.insert(0, workflow(owner, call(chain[0]), name=f"Level {level}", inputs=COMPANY))
    return chain


def switch(made, enabled):
    Workflow.objects.filter(pk=made.pk).update(enabled=enabled)


def who_expects_the_crm(builder, account, outer, hook):
    broken = {(each.kind, each.name) for each in impact_of_deleting(builder, account)}
    permissions = ReviewForm(hook).key_permissions()
    return {
        "connection check": bool(check_connections(builder, outer.published).needs),
        "access preview": "CRM in Inner" in build_previews(builder, outer)[0].columns,
        "impact on the workflow": ("workflow", outer.name) in broken,
        "impact on the trigger": ("trigger", hook.name) in broken,
        "key": any(row.name == "CRM" and not row.is_switched_off for row in permissions),
    }


@pytest.mark.parametrize(("depth", "is_reached"), [(MAX_DEPTH, True), (MAX_DEPTH + 1, False)])
def test_every_check_goes_as_deep_as_a_run(builder, account, upstream, depth, is_reached):
    outer, *_, inner = nest(builder, depth)
    hook = trigger(builder, "webhook", outer)
    run(builder, outer, ACME)
    make.work(fire_by_hand(builder, hook, ACME))
    assert len(upstream.calls) == (2 if is_reached else 0)
    expected = who_expects_the_crm(builder, account, outer, hook)
    expected["accepted"] = inner.key in hook.versions
    expected["unsafe inputs"] = bool(find_unsafe_inputs(hook, published_dependencies(hook)))
    assert expected == dict.fromkeys(expected, is_reached)


@pytest.mark.parametrize("level", [1, 2])
def test_no_check_expects_a_run_to_enter_what_is_switched_off(builder, account, upstream, level):
    chain = nest(builder, 3)
    hook = trigger(builder, "webhook", chain[0])
    switch(chain[level], False)
    assert make.work(fire_by_hand(builder, hook, ACME)).status == "failed"
    assert upstream.calls == []
    expected = who_expects_the_crm(builder, account, chain[0], hook)
    assert expected == dict.fromkeys(expected, False)


def test_a_trigger_keeps_what_it_accepted_while_that_is_switched_off(
    builder, account, upstream, signed_in
):
    outer, inner = nest(builder, 2)
    hook = trigger(builder, "webhook", outer)
    accepted = (hook.versions, hook.picks, hook.accepted_findings)
    switch(inner, False)
    assert "Switched off" in signed_in(builder).get(f"/triggers/{hook.slug}/").text
    hook.refresh_from_db()
    assert (hook.versions, hook.picks, hook.accepted_findings) == accepted
    assert not ReviewForm(hook).is_due()
    switch(inner, True)
    assert make.work(fire_by_hand(builder, hook, ACME)).status == "succeeded"
    assert len(upstream.calls) == 1


def test_what_is_also_reached_around_a_switched_off_workflow_still_counts(
    builder, account, upstream
):
    middle, inner = nest(builder, 2)
    detour = workflow(builder, call(inner), name="Other", inputs=COMPANY)
    helper = make.agent(builder, middle, detour)
    hook = trigger(builder, "webhook", helper)
    switch(middle, False)
    [crm] = [row for row in ReviewForm(hook).key_permissions() if row.name == "CRM"]
    assert not crm.is_switched_off
    assert "CRM in Inner" in build_previews(builder, helper)[0].columns


def test_an_input_is_not_followed_down_a_path_that_is_too_deep(builder, account, upstream):
    outer, second, *_, inner = nest(builder, MAX_DEPTH + 1)
    republish(builder, outer, call(inner, arguments=ACME), call(second), inputs=COMPANY)
    hook = trigger(builder, "webhook", outer)
    make.work(fire_by_hand(builder, hook, {"company": "A caller’s"}))
    assert [each.arguments for each in upstream.calls] == [{"company": "Acme!"}]
    assert hook.accepted_findings == []


def test_workflows_that_call_each_other_are_listed_once(builder, account):
    outer, inner = nest(builder, 2)
    republish(builder, inner, SPLICE, call(outer), inputs=COMPANY)
    hook = trigger(builder, "webhook", outer)
    assert [each.target for each in published_dependencies(hook)] == [outer, inner]
    assert build_previews(builder, outer)[0].columns == ["Inner", "CRM in Inner"]


def test_the_preview_counts_any_path_that_a_person_may_take(builder, teammate, model):
    inner = make.agent(builder, name="Inner")
    ways = [make.agent(builder, inner, name=name, shared=False) for name in ("Left", "Right")]
    outer = make.agent(builder, *ways, name="Outer")
    # The walk meets them in the order of their ids, so the teammate gets the later one.
    open_way = max(ways, key=lambda each: each.key)
    share(builder, open_way, teammate, Level.RUN)
    task = {"message": "Go"}
    calls = [model_server.call(f"agent_{each.slug}", task) for each in (open_way, inner)]
    model.script(*calls, *map(model_server.say, ("From inside.", "Passed on.", "Done.")))
    make.chat(teammate, outer)
    assert model.requests[3].tool_results == ["From inside."]
    [preview] = build_previews(builder, outer)
    assert dict(preview.rows)[teammate][preview.columns.index("Inner")].label == "Can run it"
