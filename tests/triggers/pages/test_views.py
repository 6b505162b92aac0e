import html
import json
import re

import pytest

from accounts.models import Level
from accounts.sharing import share
from tests.support import make, triggers, workflows
from tests.support.resources import resource
from tests.support.triggers import COMPANY, KEY, LEAD
from triggers.callers.keys import is_valid_key
from triggers.models import Trigger
from triggers.review.consent import ReviewForm

PAGE = "/triggers/website-form/"
SPLICED = LEAD | {"arguments": {"company": "{{ inputs.company }} Ltd"}}


def text(response):
    return html.unescape(response.content.decode())


def review(trigger, **fields):
    return {"seen": json.dumps(ReviewForm(trigger).initial["seen"]), **fields}


def test_a_key_is_shown_once_and_only_after_what_it_can_do(builder, new_lead, signed_in):
    browser = signed_in(builder)
    assert "Webhook" in text(browser.get("/workflows/new-lead/triggers/"))
    before = text(
        browser.post(
            "/triggers/new/webhook/?workflow=new-lead", {"name": "Website form"}, follow=True
        )
    )
    assert all(
        each in before for each in ("What this key can do", "crm_create_lead", "builder account")
    )
    assert "crm_whoami" not in before and "pft_" not in before

    hook = Trigger.objects.get()
    key = re.search(r"pft_[\w-]+", text(browser.post(PAGE, review(hook))))[0]
    hook.refresh_from_db()
    assert hook.is_on and is_valid_key(hook, key)
    assert key not in text(browser.get(PAGE)) + str(Trigger.objects.values().get())


def test_the_page_lists_what_nested_agents_reach_and_says_that_an_agent_is_not_narrow(
    builder, crm, account, signed_in
):
    helper = make.agent(builder, crm, name="Helper", only=["whoami"])
    triggers.trigger(builder, "agent_api", make.agent(builder, helper), slug="website-form")
    browser = signed_in(builder)
    page = text(browser.get(PAGE))
    for words in ("reach every tool", "through Helper", "crm_whoami", "code-execution_execute"):
        assert words in page
    assert "Agent API" in text(browser.get("/agents/sales-assistant/triggers/"))


def test_it_cannot_be_switched_on_until_each_finding_is_accepted(builder, account, signed_in):
    flow = workflows.workflow(builder, SPLICED, inputs=COMPANY)
    hook = triggers.trigger(builder, "webhook", flow, slug="website-form", on=False)
    browser = signed_in(builder)
    assert "accept it first" in text(browser.post(PAGE, review(hook)))
    assert not Trigger.objects.get().is_on
    [(finding, _)] = ReviewForm(hook).findings()
    browser.post(PAGE, review(hook, **{finding.id: "on"}))
    assert Trigger.objects.get().is_on


def test_a_creator_accepts_only_the_version_that_they_were_shown(
    hook, new_lead, builder, teammate, signed_in
):
    shown = review(hook)
    workflows.republish(teammate, new_lead, LEAD, inputs=COMPANY, output="changed")
    assert "published meanwhile" in text(signed_in(builder).post(PAGE, shown))
    assert Trigger.objects.get().versions == hook.versions


def test_run_fires_by_hand_as_the_creator_and_sees_only_the_outline(
    hook, builder, teammate, crm, upstream, signed_in
):
    make.connection(teammate, crm)
    share(builder, hook, teammate, Level.RUN)
    browser = signed_in(teammate)
    assert hook.name in text(browser.get("/triggers/"))
    browser.post(PAGE + "fire/", {"company": "Initech"})
    make.work()
    assert [each.credential for each in upstream.calls] == ["builder-key"]
    page = text(browser.get(PAGE))
    assert "By hand: teammate@example.com" in page and "Succeeded" in page
    assert (
        "builder account" not in page and "/monitor/" + str(hook.firings.get().run_id) not in page
    )


@pytest.mark.parametrize(
    ("level", "allowed"),
    [
        (None, set()),
        (Level.RUN, {"fire"}),
        (Level.MANAGE, {"fire", "pause", "resume", "key", "delete"}),
    ],
)
def test_each_level_of_a_share_allows_only_its_own(
    hook, builder, teammate, signed_in, level, allowed
):
    if level:
        share(builder, hook, teammate, level)
    browser = signed_in(teammate)
    assert browser.post(PAGE, review(hook)).status_code == (409 if level else 404)
    actions = ["fire", "pause", "resume", "key", "settings", "dismiss", "delete"]
    assert {
        each for each in actions if browser.post(f"{PAGE}{each}/").status_code != 404
    } == allowed


def test_rotating_ends_the_former_key(hook, builder, signed_in):
    key = re.search(r"pft_[\w-]+", text(signed_in(builder).post(PAGE + "key/")))[0]
    hook.refresh_from_db()
    assert is_valid_key(hook, key) and not is_valid_key(hook, KEY)


def test_run_is_enough_for_a_trigger_but_a_channel_is_the_owners(builder, teammate, signed_in):
    make.agent(builder)
    browser = signed_in(teammate)
    assert "Sales Assistant" in text(browser.get("/triggers/new/"))
    assert "Agent API" not in text(browser.get("/triggers/new/?agent=sales-assistant"))
    for kind in ("agent_api", "webhook"):
        browser.post(f"/triggers/new/{kind}/?agent=sales-assistant", {"name": "Mine"})
    assert [(each.kind, each.owner) for each in Trigger.objects.all()] == [("webhook", teammate)]


def test_a_secret_is_kept_when_left_empty_and_never_shown(builder, new_lead, signed_in):
    secrets = {"signing_secret": "whsec_c2VjcmV0"}
    triggers.trigger(builder, "webhook", new_lead, slug="website-form", secrets=secrets)
    browser = signed_in(builder)
    browser.post(PAGE + "settings/", {"name": "Renamed"})
    assert Trigger.objects.get(name="Renamed").secrets() == secrets
    shown = text(browser.get(PAGE + "settings/")) + text(browser.get(PAGE))
    assert "c2VjcmV0" not in shown + str(Trigger.objects.values().get())


def test_an_admins_switch_holds_against_the_creator(hook, admin, builder, signed_in):
    signed_in(admin).post(f"/admin/triggers/{hook.pk}/off/")
    answer = signed_in(builder).post(PAGE + "fire/", {"company": "Initech"})
    assert "An admin has switched this trigger off." in text(answer)


def test_the_review_names_a_steps_resource_and_approval(builder, signed_in):
    resource(builder, "datastore", "Leads")
    step = {"id": "read", "tool": "datastore_get", "arguments": {"key": "a", "resource": "leads"}}
    flow = workflows.workflow(builder, step | {"approval": "required"})
    hook = triggers.trigger(builder, "webhook", flow, on=False)
    page = signed_in(builder).get(f"/triggers/{hook.slug}/").text
    assert "Resources: leads" in page and "needs approval" in page
