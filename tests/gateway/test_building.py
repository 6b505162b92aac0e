"""/pinkfish-sidekick, for a token of scope build."""

import asyncio

import httpx2
import pytest
from django.urls import reverse
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from connections.models import Server
from tests.gateway.test_sign_in import App, answer_in
from tests.support import make
from tests.support.gateway import Caller, data, text
from tests.support.workflows import workflow
from workflows.models import Workflow

SIDEKICK = "/pinkfish-sidekick"
DISCOVERY = {"capabilities_discover", "capability_details"}
LEAD = "steps: [{id: lead, tool: crm_create_lead, arguments: {company: Acme}}]"


@pytest.fixture
def coder(site, builder):
    return Caller(site, builder, "build")


def test_the_sdks_client_finds_a_tool_and_drafts_and_tests_a_workflow(coder, crm, upstream):
    async def work():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {coder.jwt}"}) as http:
            transport = streamable_http_client(coder.site + SIDEKICK, http_client=http)
            async with Client(transport) as client:
                calls = [
                    ("capabilities_discover", {"request": "create a lead"}),
                    ("builder_save_workflow", {"slug": "lead", "yaml": LEAD}),
                    ("builder_test_workflow", {"slug": "lead"}),
                ]
                names = {tool.name for tool in (await client.list_tools()).tools}
                return names, [(await client.call_tool(*e)).structured_content for e in calls]

    names, (found, saved, tested) = asyncio.run(work())
    assert {name for name in names if not name.startswith("builder_")} == DISCOVERY
    assert found["tools"][0]["name"] == "crm_create_lead"
    assert (saved["faults"], saved["url"]) == ([], f"{coder.site}/workflows/lead/")
    assert tested["calls"][0]["arguments"] == {"company": "Acme"}
    assert (upstream.calls, Workflow.objects.get().published) == ([], None)


def test_a_client_needs_only_a_slug_and_yaml_and_changes_nothing_live(
    coder, builder, teammate, crm
):
    def save(slug, yaml):
        return coder.call(SIDEKICK, "builder_save_workflow", slug=slug, yaml=yaml)

    step = {"id": "sum", "code": "1"}
    live, theirs = workflow(builder, step, name="Live"), workflow(teammate, step, name="Theirs")
    for slug in ("fresh", live.slug):
        assert data(save(slug, LEAD.replace("crm_", "crn_")))["faults"][0]["step"] == "lead"
        broken = data(save(slug, "steps: [\0"))
        mended = data(save(slug, LEAD))
        assert (len(broken["faults"]), mended["faults"]) == (1, [])
        assert broken["url"] == mended["url"] == f"{coder.site}/workflows/{slug}/"
    assert save(theirs.slug, LEAD)["isError"]
    published = dict(Workflow.objects.values_list("slug", "published"))
    assert published == {"fresh": None, "live": live.published_id, "theirs": theirs.published_id}
    assert not Workflow.objects.get(slug="theirs").has_unpublished_changes


def test_a_build_token_calls_no_other_tool_anywhere(coder, crm):
    for path in ("/gateway", "/crm", "/builder", "/code-execution", "/sets/any"):
        assert coder.request(path, "tools/list").status == 403
    assert coder.send("/api/agents", method="GET").status == 403
    for name in ("crm_echo", "gateway_invoke", "code-execution_execute"):
        refusal = coder.request(SIDEKICK, "tools/call", name=name).json["error"]
        assert "calls no other tool" in refusal["message"]


def test_a_gateway_token_gets_no_builder_tool_by_any_way(caller):
    assert caller.tools(SIDEKICK).keys() == DISCOVERY
    found = data(caller.call(SIDEKICK, "capabilities_discover", request="save a workflow draft"))
    assert "builder" not in {tool["serverName"] for tool in found["tools"]}
    for path in (SIDEKICK, "/builder"):
        assert "error" in caller.request(path, "tools/call", name="builder_guide").json
    assert caller.invoke("builder", "builder_guide")["isError"]
    script = caller.call(
        "/gateway", "code-execution_execute", code="call_tool('builder_guide', {})"
    )
    assert "There is no tool" in text(script)


def test_a_server_that_had_the_slug_builder_keeps_working(coder, caller, builder, crm, upstream):
    make.connection(builder, crm)
    crm.tools.filter(name="echo").update(name="guide")
    Server.objects.update(slug="builder")
    assert "error" in coder.request(SIDEKICK, "tools/call", name="builder_guide").json
    assert text(caller.call("/builder", "whoami")) == "builder"
    step = "steps: [{id: who, tool: builder_whoami}]"
    assert data(coder.call(SIDEKICK, "builder_save_workflow", slug="a", yaml=step))["faults"] == []
    assert [each.tool for each in upstream.calls] == ["whoami"]


def test_a_member_can_let_a_client_that_signs_in_build_at_this_address_alone(
    coder, builder, signed_in
):
    app = App(signed_in(builder), coder.site)

    def sign_in(address, **chosen):
        allowed = app.browser.post(app.url(resource=coder.site + address), {"allow": ""} | chosen)
        return app.exchange(answer_in(allowed.url)["code"])

    assert "draft agents and workflows" in app.ask(resource=coder.site + SIDEKICK).text
    assert sign_in(SIDEKICK)["scope"] == sign_in("/gateway", scope="build")["scope"] == "gateway"
    held = app.refresh(sign_in(SIDEKICK, scope="build"))
    coder.jwt = held["access_token"]
    assert held["scope"] == "build" and "builder_save_agent" in coder.tools(SIDEKICK)


def test_a_new_build_token_comes_with_settings_for_its_address(builder, signed_in, settings):
    page = signed_in(builder).post(
        reverse("gateway:tokens"), {"name": "A", "scope": "build", "days": 7}
    )
    for each in page.context["clients"]:
        assert settings.PINKFISH_URL + SIDEKICK in each.text and page.context["jwt"] in each.text
