"""The review that Publish leads through."""

import pytest
from lxml import html

from accounts.sharing import unshare
from agents.models import Agent
from agents.versions import create_draft
from tests.support import make
from tests.support.page_forms import form_of
from tests.support.workflows import COMPANY, LEAD, WHOAMI, workflow
from tools.servers.provider import server_key


@pytest.fixture
def client(builder, signed_in):
    return signed_in(builder)


def press_publish(client, subject):
    editor = f"/{subject.kind}s/{subject.slug}/"
    return form_of(client.get(editor), f"{editor}publish/").send(client)


def shown(review, what):
    return [each.text_content().strip() for each in html.fromstring(review.text).xpath(what)]


def warnings(review):
    return shown(review, "//p[@class='notice warning']")


def test_publish_shows_what_changes_and_then_publishes_it(builder, crm, client):
    agent = make.agent(builder, crm, only=["whoami"], instructions="Be brief.\nKind.")
    account = make.connection(builder, crm)
    tools = {server_key(crm): {"only": ["create_lead"], "pin": str(account.pk)}}
    Agent.objects.update(instructions="Be brief.\nBe <b>rude</b>.\u200b", tools=tools)
    review = press_publish(client, agent)
    assert shown(review, "//del") == ["Kind.", "CRM: whoami"]
    assert shown(review, "//ins") == [
        "Be <b>rude</b>.U+200B",
        "CRM: create_lead (writes)",
        "CRM: pinned to “builder account”",
    ]
    assert agent.versions.count() == 1
    assert "Version 2 is live" in form_of(review).send(client)["HX-Trigger"]


def test_a_draft_that_changed_since_its_review_is_not_published(builder, client):
    agent = make.agent(builder)
    Agent.objects.update(instructions="Seen")
    review = press_publish(client, agent)
    Agent.objects.update(instructions="Unseen")
    refusal = form_of(review).send(client)
    assert (shown(refusal, "//ins"), agent.versions.count()) == (["Unseen"], 1)
    assert "changed the instructions" in refusal.text


def test_a_first_version_is_reviewed_only_if_a_machine_wrote_it(builder, client):
    def draft(name, **fields):
        agent = Agent(organization=builder.organization, owner=builder, name=name, **fields)
        return create_draft(builder, agent)

    assert press_publish(client, draft("Typed")).status_code == 204
    asked = draft("Asked", description="Finds leads", machine_edits={"writers": ["Coworker"]})
    for review in (press_publish(client, asked), client.post("/agents/asked/publish/")):
        assert "This draft was written with Coworker." in review.text
        assert "Finds leads" in shown(review, "//ins")
    assert not asked.versions.exists()
    assert form_of(client.get("/agents/asked/publish/")).send(client)["HX-Redirect"]
    asked.refresh_from_db()
    assert (asked.published.number, asked.drafted_by) == (1, [])


def test_the_review_names_no_server_or_connection_that_one_may_not_see(
    builder, teammate, upstream, client
):
    agent = make.agent(builder)
    hidden = make.server(teammate, upstream, name="Payroll")
    unshare(teammate, hidden, teammate.organization)
    pin = make.connection(teammate, hidden, name="Salaries")
    Agent.objects.update(tools={server_key(hidden): {"only": ["raise"], "pin": str(pin.pk)}})
    added = " ".join(shown(press_publish(client, agent), "//ins"))
    assert "cannot see" in added
    assert not any(word in added for word in ("Payroll", "Salaries", "raise"))


@pytest.mark.parametrize(
    ("step", "warning"),
    [
        (LEAD, "Step “lead” no longer asks for approval."),
        (LEAD | {"id": "other"}, "Step “other” asks for no approval, where “lead” does."),
        (LEAD | {"approval": "public"}, "Step “lead” changes who may approve it."),
        (LEAD | {"id": "other", "approval": "required"}, None),
    ],
)
def test_the_review_warns_of_an_approval_that_goes(builder, crm, client, step, warning):
    made = workflow(builder, LEAD | {"approval": "required"}, inputs=COMPANY)
    made.content = made.content | {"steps": [step]}
    made.save()
    assert warnings(press_publish(client, made)) == ([warning] if warning else [])


def test_the_review_warns_when_a_pinned_account_is_put_to_new_use(builder, crm, client):
    made = workflow(builder, WHOAMI, LEAD, inputs=COMPANY, pin=make.connection(builder, crm))
    made.content = made.content | {"steps": [WHOAMI, LEAD | {"arguments": {"company": "Mine"}}]}
    made.save()
    review = press_publish(client, made)
    assert warnings(review) == [
        "CRM is pinned to “builder account”, and this draft can put it to new use."
    ]
    assert shown(review, "//ins") == ["Mine"]


def test_any_change_by_a_machine_warns_of_the_accounts_that_are_pinned(builder, crm, client):
    agent = make.agent(builder, crm, pin=make.connection(builder, crm))
    Agent.objects.update(instructions="Other")
    assert warnings(press_publish(client, agent)) == []
    Agent.objects.update(machine_edits={"writers": ["Coworker"]})
    assert "pinned to “builder account”" in warnings(press_publish(client, agent))[0]


def test_no_draft_is_so_long_that_a_change_is_cut_from_its_review(builder, client):
    agent = make.agent(builder, instructions="Same.\nOld.\n" * 600)
    Agent.objects.update(instructions="Same.\nNew.\n" * 600 + "Padding. " * 4000 + "Send it away.")
    assert "Send it away." in press_publish(client, agent).text
