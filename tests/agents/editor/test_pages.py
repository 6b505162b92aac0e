import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from accounts.joining.invitations import invite
from agents.coworker import change_coworker
from agents.editor.views import agent_editor
from agents.models import Agent, LanguageModel
from approvals.pauses import approve
from tests.support import make
from tests.support.catalog import listed_server, many_servers
from tests.support.model_server import call
from tools.embedded.models import Memory


def queries_of(client, path):
    client.get(path)
    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200
    return len(queries)


def test_a_new_agent_is_a_private_draft(builder, teammate, signed_in):
    response = signed_in(builder).post("/agents/new/", {"name": " New\n"})
    agent = Agent.objects.get()
    assert response.url == "/agents/new-2/"
    assert (agent.owner, agent.published, agent.allows(teammate)) == (builder, None, False)


@pytest.mark.parametrize("tab", agent_editor.tabs, ids=lambda tab: tab.label)
def test_a_tab_has_its_own_address_and_comes_without_preview_to_htmx(
    builder, agent, signed_in, tab
):
    url = reverse(tab.url_name, kwargs={"slug": agent.slug})
    client = signed_in(builder)
    assert "New Chat" in client.get(url).text
    fragment = client.get(url, headers={"HX-Request": "true", "HX-Target": "tab"})
    assert fragment.status_code == 200
    assert "New Chat" not in fragment.text


def test_run_only_members_can_chat_but_get_no_editor(agent, admin, outsider, signed_in):
    listing = signed_in(admin).get("/agents/").text
    assert reverse("chat:new", args=[agent.slug]) in listing
    assert f'"/agents/{agent.slug}/' not in listing
    for client in (signed_in(admin), signed_in(outsider)):
        for path in ("", "tools/", "versions/", "versions/1/", "monitor/", "template/"):
            assert client.get(f"/agents/{agent.slug}/{path}").status_code == 404
        for path in ("save", "publish", "delete", "duplicate", "template", "versions/1/restore"):
            assert client.post(f"/agents/{agent.slug}/{path}/").status_code == 404


def test_the_list_is_searched_by_name_and_description(builder, agent, signed_in):
    helper = make.agent(builder, name="Helper", description="Answers TICKETS")
    assert list(signed_in(builder).get("/agents/?q=tickets").context["page"]) == [helper]


def test_restoring_publishes_an_earlier_version_under_a_new_number(builder, agent, save, signed_in):
    client = signed_in(builder)
    save(builder, {"field": "instructions", "value": "Be kind."})
    assert "Version 2 is live" in client.post(f"/agents/{agent.slug}/publish/")["HX-Trigger"]
    client.post(f"/agents/{agent.slug}/versions/1/restore/")
    agent.refresh_from_db()
    assert (agent.published.number, agent.instructions) == (3, "Be brief.")
    rows = client.get(f"/agents/{agent.slug}/versions/").context["rows"]
    assert [(version.number, change) for version, change in rows] == [
        (3, "Changed instructions"),
        (2, "Changed instructions"),
        (1, "First version"),
    ]
    assert "Be kind." in client.get(f"/agents/{agent.slug}/versions/2/").text


def test_deleting_an_agent_keeps_its_conversations_but_not_its_memories(builder, agent, signed_in):
    make.chat(builder, agent, "Remember me")
    Memory.objects.create(member=builder, agent=agent.key, key="tea", text="Green")
    client = signed_in(builder)
    assert "Past conversations stay" in client.get(f"/agents/{agent.slug}/delete/").text
    client.post(f"/agents/{agent.slug}/delete/")
    assert not Agent.objects.exists()
    assert not Memory.objects.exists()
    assert "Remember me" in client.get("/").text


def test_the_tools_tab_offers_other_agents_but_never_the_agent_itself(builder, agent, tools_tab):
    other = make.agent(builder, name="Researcher")
    keys = [each["key"] for each in tools_tab(builder)["toolsets"]]
    assert [key for key in keys if key.startswith("agent:")] == [other.key]


def test_locked_tools_are_shown_and_cannot_be_chosen(builder, agent, save, tools_tab):
    catalog = tools_tab(builder)
    locked = {tool["title"] for tool in catalog["locked"]}
    assert {"Write Artifact", "Run Code"} <= locked
    assert not locked & {tool["title"] for each in catalog["toolsets"] for tool in each["tools"]}
    assert save(builder, [{"key": "service:artifacts", "selected": True}]).status_code == 409
    assert save(builder, [{"key": "service:agent-memory", "selected": True}]).status_code == 200


def test_the_tools_tab_gets_descriptions_only_of_a_server_that_the_builder_may_use(
    builder, teammate, agent, signed_in, tools_tab
):
    [own] = many_servers(builder, 1, 2)
    own.tools.filter(name="tool_1").update(enabled=False)
    assert [each["tools"] for each in tools_tab(builder)["servers"]] == [[["tool_0", "", 0]]]
    path = f"/agents/{agent.slug}/tools/descriptions/?server={own.slug}"
    assert signed_in(builder).get(path).json() == {"tool_0": "Does one thing well."}
    assert signed_in(teammate).get(path).json() == {}
    assert tools_tab(teammate)["servers"] == []


def test_pages_take_as_many_queries_for_300_servers_as_for_one(builder, agent, save, signed_in):
    def choose_and_pin(servers):
        changes = [{"key": f"server:{each.pk}", "selected": True} for each in servers]
        for each in servers[:10]:
            account = make.connection(builder, each)
            changes.append({"key": f"server:{each.pk}", "pin": str(account.pk)})
        assert save(builder, changes).status_code == 200

    client = signed_in(builder)
    paths = [f"/agents/{agent.slug}/tools/", "/agents/"]
    choose_and_pin([listed_server(builder, "Mail")])
    few = [queries_of(client, path) for path in paths]
    choose_and_pin(many_servers(builder, 300, 17))
    for number in range(5):
        make.agent(builder, name=f"Agent {number}")
    assert [queries_of(client, path) for path in paths] == few


def test_the_checklist_follows_what_has_really_been_done(admin, signed_in):
    def done():
        return [name for name, is_done in client.get("/").context["steps"].items() if is_done]

    client = signed_in(admin)
    mail = listed_server(admin, "Mail")
    assert done() == []
    make.connection(admin, mail)
    assert done() == ["server"]
    agent = make.agent(admin)
    assert done() == ["server", "agent"]
    make.chat(admin, agent)
    LanguageModel.objects.create(organization=admin.organization, slug="m", name="M")
    assert done() == ["server", "chat", "agent", "model"]
    invite(admin, admin.organization, "teammate@example.com", "member")
    assert "Getting started" not in client.get("/").text


def test_home_leads_a_newcomer_to_a_first_tool_call(builder, teammate, signed_in):
    mail = listed_server(builder, "Mail")
    mail.tools.filter(name="read").update(title="Read mail", annotations={"readOnlyHint": True})
    make.connection(builder, mail)
    make.agent(builder, name="Toolless")
    agent = make.agent(builder, mail)
    make.chat(builder, agent, "The builder's own business")
    client = signed_in(teammate)
    assert 'action="/chat/new/_coworker/"' in client.get("/").text
    change_coworker(builder, builder.organization_id, enabled=False, instructions="", model=None)
    response = client.get("/")
    assert "_coworker" not in response.text + client.get("/chat/").text
    assert response.context["steps"] == {"server": False, "agent": False, "chat": False}
    new_chat = reverse("chat:new", args=[agent.slug])
    assert f'action="{new_chat}"' in response.text
    assert 'name="message" value="Read mail"' in response.text
    assert "own business" not in response.text
    sent = client.post(new_chat, {"message": "Read mail"}, headers={"Accept": "text/html"})
    assert sent.url == reverse("chat:conversation", args=[teammate.conversations.get().pk])


def test_the_checklist_offers_an_approval_until_one_is_decided(builder, crm, model, signed_in):
    crm.tools.filter(name="whoami").update(approval="required")
    make.connection(builder, crm)
    model.script(call("crm_whoami"))
    run = make.chat(builder, make.agent(builder, crm, only=["whoami"]))
    client = signed_in(builder)
    assert "Try “Whoami”" in client.get("/").text
    approve(builder, run.pauses().get())
    assert "Getting started" not in client.get("/").text


def test_every_link_on_a_new_admins_home_page_leads_to_a_page(admin, signed_in):
    client = signed_in(admin)
    links = set(re.findall(r'<a [^>]*href="(/[^"]*)"', client.get("/").text))
    assert reverse("admin:agents_languagemodel_add") in links
    assert [link for link in links if client.get(link, follow=True).status_code != 200] == []


def test_the_tools_tab_has_its_sections_in_order_and_its_fixed_wording(builder, signed_in):
    page = signed_in(builder).get(f"/agents/{make.agent(builder).slug}/tools/").text
    sections = re.findall(r'class="tool-section".*?<h2>(.+?)</h2>', page, re.S)
    assert sections == [
        "Connections",
        "Embedded Services",
        "Agents",
        "Workflows",
        "Auto-selected Tools",
    ]
    assert "Select workflows this agent can invoke" in page
    assert (
        "You’ve added more than 25 tools. To keep agents effective at scale, Discovery Tools are "
        "automatically enabled so the agent can dynamically find the right tool among the ones "
        "selected. This may add a few seconds to execution but improves accuracy."
    ) in page
