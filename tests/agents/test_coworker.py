import json

import pytest
import yaml

from accounts.models import AuditEntry
from agents.conversations import send_message
from agents.coworker import change_coworker, coworker_of, mentionable
from agents.models import Agent
from approvals.pauses import answer
from core.errors import Refused
from core.yaml_files import YamlError
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from tests.support import make
from tests.support.catalog import listed_server, many_servers
from tests.support.model_server import call, say
from tests.support.resources import resource
from tools.embedded.models import Memory
from tools.servers import provider


@pytest.fixture
def coworker(builder):
    return coworker_of(builder.organization_id)


def switch(admin, enabled):
    change_coworker(admin, admin.organization_id, enabled=enabled, instructions="", model=None)


def test_a_member_who_has_built_nothing_gets_a_tool_called_in_the_first_turn(
    builder, coworker, crm, model, upstream
):
    make.connection(builder, crm)
    many_servers(builder, 2, 30)
    model.script(call("crm_create_lead", {"company": "Acme"}), say("Done."), say("Again."))
    run = make.chat(builder, coworker, "Create a lead for Acme")
    assert (run.status, run.output, run.title) == ("succeeded", "Done.", "Coworker")
    assert [each.tool for each in upstream.calls] == ["create_lead"]
    make.work(send_message(run.conversation, "Do it again"))
    first, second, later = model.requests
    assert {"crm_create_lead", "capabilities_discover"} <= set(first.tool_names)
    assert len(first.tool_names) < 20
    assert first.tool_names == second.tool_names[: len(first.tool_names)]
    assert second.tool_names == later.tool_names


def test_coworker_is_in_no_list_of_agents_and_takes_no_slug(builder, coworker, model):
    own = make.agent(builder, name="Coworker")
    model.script(say("Hello."))
    assert make.chat(builder, coworker).agent.is_coworker
    assert own.slug == "coworker"
    assert list(Agent.objects.all()) == list(Agent.with_coworker.restrict(builder)) == [own]


def test_it_is_not_for_a_member_of_another_organization(builder, coworker, outsider):
    with pytest.raises(Refused, match="no longer available"):
        make.chat(outsider, coworker)


def test_with_no_model_it_offers_the_tools_that_fit_and_runs_the_chosen_one(
    builder, coworker, crm, upstream
):
    make.connection(builder, crm)
    many_servers(builder, 2, 40)
    run = make.chat(builder, coworker, "Create a lead for Acme")
    best = run.pauses().get().details["options"][0]
    answer(builder, run.pauses().get(), best)
    answer(builder, make.work(run).pauses().pending().get(), {"company": "Acme"})
    assert make.work(run).status == "succeeded"
    assert [each.tool for each in upstream.calls] == ["create_lead"]


def test_it_finds_an_agent_for_a_message_and_remembers_for_each_member_apart(
    admin, builder, coworker, model
):
    make.agent(admin, name="Translator", description="Translates text into French.")
    remember = call("agent-memory_remember", {"key": "language", "text": "French"})
    model.script(remember, say("Noted."), call("agent-memory_recall"), say("Nothing."))
    make.chat(builder, coworker, "Translate into French")
    make.chat(admin, coworker)
    assert "agent_translator" in model.requests[0].tool_names
    assert Memory.objects.get().member == builder
    assert "French" not in model.requests[-1].tool_results[0]


def test_a_turn_reads_only_the_tools_that_it_offers(builder, coworker, model, monkeypatch):
    many_servers(builder, 3, 100)
    made, make_tool = [], provider._tool
    monkeypatch.setattr(provider, "_tool", lambda *row: made.append(row) or make_tool(*row))
    model.script(call("app-0_tool_700"), say("No such tool."))
    assert make.chat(builder, coworker, "Do one thing well").status == "succeeded"
    assert 0 < len(made) <= 16


def test_a_model_that_drops_a_tools_prefix_is_told_its_name(builder, coworker, crm, model):
    model.script(call("create_lead"), say("Sorry."))
    make.chat(builder, coworker)
    assert model.requests[-1].tool_results[0].endswith("similar name: crm_create_lead.")


# Naming things with @


@pytest.mark.parametrize(
    ("message", "offered"),
    [
        ("Use @vault_erase, please", {"vault_erase"}),
        ("(@vault)", {"vault_read", "vault_write", "vault_erase"}),
        ("请@scout翻译", {"agent_scout"}),
        ("Ask @scout.", {"agent_scout"}),
        ("Ask\n@agent_scout", {"agent_scout"}),
        ("@secret_read and @secret and @agent_private", set()),
    ],
)
def test_what_a_message_names_is_on_offer_if_the_member_may_use_it(
    builder, teammate, coworker, model, monkeypatch, message, offered
):
    monkeypatch.setattr("agents.loop.offered_tools.BEST_MATCHES", 0)
    listed_server(builder, "Vault")
    listed_server(teammate, "Secret", shared=False)
    make.agent(builder, name="Scout")
    make.agent(teammate, name="Private", shared=False)
    model.script(say("Yes."))
    make.chat(builder, coworker, message)
    prefixes = ("vault", "secret", "agent_")
    assert {e for e in model.requests[0].tool_names if e.startswith(prefixes)} == offered


def test_a_large_server_that_is_named_leaves_room_for_other_tools(builder, coworker, crm, model):
    many_servers(builder, 1, 40)
    model.script(call("capabilities_discover", {"request": "create a lead"}), say("Found."))
    make.chat(builder, coworker, "@app-0 go")
    offered = model.requests[-1].tool_names
    assert sum(name.startswith("app-0") for name in offered) >= 25
    assert "crm_create_lead" in offered


def test_a_named_resource_is_the_one_that_its_tools_reach(builder, coworker, model):
    resource(builder, "datastore", "Deals")
    leads = resource(builder, "datastore", "Leads")
    model.script(call("datastore_put", {"record": {"company": "Acme"}}), say("Done."))
    make.chat(builder, coworker, "Put Acme in @resource:leads")
    assert leads.records.count() == 1


def test_a_mail_address_or_link_is_no_mention(builder, coworker, model):
    listed_server(builder, "Vault")
    model.script(say("Yes."))
    run = make.chat(
        builder, coworker, "Mail jo@vault, rené@vault.example and see example.com/@vault"
    )
    assert run.turns.get().reply["named"] == []


def test_a_mention_gives_an_agent_nothing_beyond_its_own_tools(builder, crm, model):
    agent = make.agent(builder, *many_servers(builder, 1, 30))
    model.script(say("Yes."))
    run = make.chat(builder, agent, "@crm @crm_create_lead @app-0_tool_29")
    assert run.turns.get().reply["named"] == ["app-0_tool_29"]
    assert {each.token[:5] for each in mentionable(builder, agent.published, "")} == {"app-0"}


def test_what_can_be_named_is_found_by_any_part_of_its_name(builder, teammate, coworker, crm):
    make.agent(builder, name="Lead Scout")
    found = mentionable(teammate, coworker.published, "LEAD")
    assert [each.token for each in found][:2] == ["agent_lead-scout", "crm_create_lead"]
    assert {each.colleague for each in found} == {builder.email}
    assert mentionable(builder, coworker.published, "")[0].token == "crm"


# What an admin sets


def test_an_admin_gives_it_instructions(signed_in, admin, builder, coworker, model):
    signed_in(admin).post("/admin/coworker/", {"enabled": "on", "instructions": "Be brief."})
    model.script(say("Hi."))
    make.chat(builder, coworker)
    assert "Be brief." in json.dumps(model.requests[0].body["messages"][0])
    assert AuditEntry.objects.filter(action="agent.published", actor=admin.email).exists()


def test_switching_it_off_stops_its_runs_and_refuses_new_ones(admin, builder, coworker, crm, model):
    model.script(call("crm_create_lead", {"company": "Acme"}))
    waiting = make.chat(builder, coworker)
    switch(admin, enabled=False)
    waiting.refresh_from_db()
    assert (waiting.status, waiting.error) == ("cancelled", "An admin has switched Coworker off.")
    with pytest.raises(Refused, match="switched Coworker off"):
        send_message(waiting.conversation, "Again")
    assert AuditEntry.objects.filter(action="agent.switched_off").count() == 1


def test_a_workspace_file_sets_it_only_if_it_has_the_key(organization, model):
    def apply(**keys):
        named = {"slug": organization.slug, "name": organization.name}
        report = apply_workspace(parse_workspace({"organization": named | keys}))
        exported = yaml.safe_load(export_workspace(organization))
        assert "agents" not in exported
        return exported["organization"].get("coworker"), bool(report.changes)

    written = {"enabled": False, "instructions": "Be brief.", "model": "default"}
    written |= {"monthly_budget_usd": 50}
    assert apply() == (None, False)
    assert apply(coworker=written) == (written, True)
    assert apply(coworker=written) == apply() == (written, False)
    with pytest.raises(YamlError, match=r"There is no .*model"):
        apply(coworker={"model": "other"})
