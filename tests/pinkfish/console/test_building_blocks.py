import pytest
from django.urls import reverse

from accounts.models import AuditEntry
from agents.models import LanguageModel
from connections.models import Server
from core.errors import Refused
from core.secrets import unseal
from pinkfish.console.base import admin_url
from tests.support import make
from tests.support.model_server import Tokens, call, fail, say
from tools.embedded.provider import embedded_tool_settings


def model_form(server, **changes):
    fields = {"provider": "openai-compatible", "model": "stand-in", "base_url": server.url}
    return fields | changes


def test_a_first_model_is_saved_and_tested_in_one_step(console, model_server):
    model_server.script(call("get_test_word"), say("OK"))
    data = model_form(model_server, api_key=f"{model_server.key}\n", _test="")
    page = console.post("/admin/models/add/", data, follow=True)
    assert "The model works" in page.text and model_server.key not in page.text
    model = LanguageModel.objects.get()
    assert (model.name, unseal(model.sealed_api_key)) == ("stand-in", model_server.key)
    model_server.script(fail(400))
    assert "The test failed" in console.post(admin_url(model, "test"), follow=True).text


@pytest.mark.parametrize("moved", ["provider", "base_url"])
def test_a_stored_key_does_not_follow_a_model_elsewhere(console, organization, model_server, moved):
    model = make.language_model(organization, model_server)
    change = {moved: {"provider": "ollama", "base_url": f"{model_server.url}/other"}[moved]}
    page = console.post(admin_url(model), model_form(model_server, name="Typed", **change))
    assert "Enter a key again" in page.text and 'value="Typed"' in page.text
    assert LanguageModel.objects.get().settings() == model.settings()
    console.post(admin_url(model), model_form(model_server, remove_key="on", **change))
    assert LanguageModel.objects.filter(sealed_api_key="", **change).exists()


def test_extra_headers_are_kept_as_the_key_is(console, organization, model_server):
    model = make.language_model(organization, model_server)
    typed = "Anthropic-Workspace-Id: wrkspc_secret\r\n\r\nX-Route: a:b"
    headers = {"anthropic-workspace-id": "wrkspc_secret", "x-route": "a:b"}

    def post(**changes):
        page = console.post(admin_url(model), model_form(model_server, **changes), follow=True)
        assert "wrkspc_secret" not in page.text
        return page.text

    assert "name: value" in post(headers=f"{typed}\nwrkspc_secret")
    assert "sets the header host" in post(headers=f"{typed}\nHost: elsewhere")
    assert "a value in ASCII" in post(headers=f"{typed}…")
    assert "at most 8000 characters" in post(headers=typed + "x" * 8_000)
    post(headers=typed)
    post(name="Renamed")
    assert LanguageModel.objects.get().headers() == headers
    assert "Stored: anthropic-workspace-id, x-route" in console.get(admin_url(model)).text
    assert "wrkspc_secret" not in str(
        [*LanguageModel.objects.values(), *AuditEntry.objects.values()]
    )
    assert "Enter them again" in post(base_url=f"{model_server.url}/other", api_key="another-key")
    post(remove_headers="on")
    assert LanguageModel.objects.get().headers() == {}


def test_a_budget_is_set_without_the_key_and_its_use_is_shown(console, builder, model_server):
    model = make.language_model(builder.organization, model_server)
    model_server.script(say("Hello.", tokens=Tokens(1400, 100)))
    make.chat(builder, make.agent(builder))
    console.post(admin_url(model), model_form(model_server, monthly_token_budget=1000))
    assert LanguageModel.objects.get().settings() == model.settings()
    assert "1,500 of 1,000" in console.get("/admin/models/").text
    assert [each.title for each in console.get("/admin/").context["concerns"]] == [
        "Budgets at 80% or more"
    ]
    assert ": 1,500</div>" in console.get(admin_url(model)).text


def test_another_model_can_be_made_the_default(console, organization, model_server):
    make.language_model(organization, model_server)
    console.post("/admin/models/add/", model_form(model_server, name="Second"))
    console.post(admin_url(LanguageModel.objects.get(name="Second"), "make_default"))
    assert organization.language_models.first().name == "Second"


def test_editing_a_server_keeps_the_hidden_query_of_its_url(console, upstream):
    url = f"{upstream.url}?key=hidden"
    data = {"name": "CRM", "url": url, "auth": "api_key", "new_tool_approval": "always"}
    console.post("/admin/servers/add/", data)
    console.post(admin_url(Server.objects.get()), data | {"name": "Sales", "url": upstream.url})
    assert list(Server.objects.values_list("name", "url")) == [("Sales", url)]
    assert "key=hidden" not in console.get(reverse("tools:edit_server", args=["crm"])).text


def test_moving_a_server_first_lists_what_it_breaks(console, builder, crm):
    make.agent(builder, crm, pin=make.connection(builder, crm))
    data = {"name": "CRM", "url": f"{crm.url}/v2", "auth": "api_key", "new_tool_approval": "never"}
    asked = console.post(admin_url(crm), data)
    assert "Sales Assistant" in asked.text and Server.objects.get().url == crm.url
    console.post(admin_url(crm), dict(asked.context["hidden"]))
    assert Server.objects.get().url == data["url"]


def test_a_servers_command_cannot_be_changed(console, organization):
    server = Server.objects.create(organization=organization, name="Local", command=["crm"])
    data = {"name": "Renamed", "new_tool_approval": "never", "command": '["other"]'}
    console.post(admin_url(server), data | {"api_key_name": "OTHER", "auth": "api_key"})
    server.refresh_from_db()
    assert (server.name, server.command, server.api_key_name) == ("Renamed", ["crm"], "")


def test_a_tool_takes_an_approval_setting_and_approvers(console, crm, teammate, organization):
    for tool in (crm.tools.first(), embedded_tool_settings(organization).first()):
        console.post(admin_url(tool), {"approval": "public", "deciders": [teammate.pk]})
        tool.refresh_from_db()
        assert (tool.approval, list(tool.approvers.all())) == ("public", [teammate])
        assert AuditEntry.objects.first().details["approvers"] == [teammate.email]


def test_bulk_actions_reach_every_tool_that_the_filter_shows(console, crm, teammate):
    ticked = {"select_across": 1, "_selected_action": crm.tools.first().pk}
    url = "/admin/tools/?server=crm"
    console.post(url, ticked | {"action": "ask", "index": 0})
    page = console.post(url, ticked | {"action": "set_approvers", "index": 0})
    console.post(url, dict(page.context["hidden"]) | {"approvers": [teammate.pk]})
    assert set(crm.tools.values_list("approval", "approvers")) == {("required", teammate.pk)}


def test_an_agent_that_is_switched_off_starts_no_run(console, builder):
    agent = make.agent(builder)
    assert console.get(admin_url(agent, "off")).status_code == 405
    console.post(admin_url(agent, "off"))
    assert AuditEntry.objects.first().action == "agent.switched_off"
    agent.refresh_from_db()
    with pytest.raises(Refused, match="off"):
        make.chat(builder, agent)
