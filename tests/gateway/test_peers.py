"""The gateway under Node, curl, the TypeScript SDK and the conformance suite."""

import json
import re
import subprocess
import sys
from pathlib import Path

import aiohttp
import mcp_types
import pytest
from aiohttp import web

from gateway.client_settings import client_settings
from tests.support import make, node
from tests.support.gateway import data, text
from tests.support.loopback import serving
from tests.support.talking_upstream import TalkingUpstream
from tests.support.upstream import PIXEL_PNG, READ_ONLY, taking
from tools.models import Approval

pytestmark = pytest.mark.peers

HERE = Path(__file__).parent


def output_of(*command):
    done = subprocess.run(command, env=node.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_script_discovers_reads_and_invokes_the_web_search(caller, connected, settings):
    async def searxng(request):
        hit = {"title": request.query["q"], "url": "https://news.example/ai", "content": ""}
        return web.json_response({"results": [hit]})

    with serving(searxng) as settings.PINKFISH_SEARXNG_URL:
        seen = output_of(node.node(), HERE / "bare_client.mjs", caller.site, caller.jwt)
    assert set(seen["best"]) == {"name", "serverName", "hasSkill", "confidence"}
    assert "q" in seen["details"]["tools"][0]["inputSchema"]["properties"]
    assert seen["found"]["results"][0]["title"] == "latest AI news 2026"


def test_curl_discovers_reads_and_invokes(caller, builder, upstream):
    def curl(path, name, **arguments):
        params = {"name": name, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "method": "tools/call", "params": params, "id": 1})
        headers = ["-H", f"Authorization: Bearer {caller.jwt}", "-H", "Accept: application/json"]
        headers += ["-H", "Content-Type: application/json"]
        sent = output_of("curl", "-s", "-X", "POST", caller.site + path, *headers, "-d", body)
        return data(sent["result"])

    upstream.add_tool("search_emails", description="Search emails.", annotations=READ_ONLY)
    mail = {"to": "teammate@example.com", "subject": "Hi", "body": "…"}
    schema = taking(**dict.fromkeys(mail, "string"))
    upstream.add_tool("send_email", description="Send an email.", schema=schema)
    make.connection(builder, make.server(builder, upstream, name="Gmail"), name="My Gmail")

    request = "search my gmail for unread emails"
    found = curl("/pinkfish-sidekick", "capabilities_discover", request=request)
    assert set(found) == {"tools", "connections", "resources", "skills"}
    assert found["tools"][0]["name"] == "gmail_search_emails"
    [connection] = found["connections"]
    assert (connection["name"], connection["application"]) == ("My Gmail", "gmail")
    details = curl("/pinkfish-sidekick", "capability_details", items=["gmail_search_emails"])
    assert details["tools"][0]["description"] == "Search emails."
    call, picked = {"server": "gmail", "tool": "gmail_send_email"}, {"PCID": connection["id"]}
    for arguments in (picked | mail, json.dumps(picked | mail)):
        sent = curl("/gateway", "gateway_invoke", **call, arguments=arguments)
        assert sent == {"tool": "send_email", "arguments": mail}
    made_up = curl("/gateway", "gateway_invoke", **call, arguments={"PCID": "abc123-pcid", **mail})
    assert made_up["status"] == "refused" and len(upstream.calls) == 2


def test_the_token_pages_curl_and_python_run_as_pasted(caller):
    pasted = {each.client: each.text for each in client_settings(caller.jwt)}
    found = data(output_of("sh", "-c", pasted["curl"])["result"])
    assert found["tools"][0]["name"] == "web-search_search"
    assert output_of(sys.executable, "-c", pasted["Python"]) == found


def test_the_official_typescript_client_lists_and_calls(caller, connected, crm):
    crm.tools.filter(name="hold").update(
        approval=Approval.REQUIRED, output_schema={"type": "object", "required": ["held"]}
    )
    tools = ("crm_whoami", "crm_image", "crm_hold")
    seen = output_of(node.node(), HERE / "sdk_client.mjs", f"{caller.site}/crm", caller.jwt, *tools)
    whoami, image, waiting = seen["results"]
    assert set(tools) < set(seen["listed"]) and seen["errors"] == []
    assert (text(whoami), image["content"][0]["data"]) == ("builder", PIXEL_PNG)
    assert json.loads(text(waiting))["status"] == "waiting"


TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "data": PIXEL_PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A"},
}
# On a server with the slug `test`, these get the public names that the suite asks for.
FIXTURES = {
    "simple_text": {"content": [TEXT]},
    "image_content": {"content": [IMAGE]},
    "audio_content": {"content": [AUDIO]},
    "embedded_resource": {"content": [RESOURCE]},
    "multiple_content_types": {"content": [TEXT, IMAGE, RESOURCE]},
    "error_handling": {"content": [TEXT], "isError": True},
    "logging_tool": {"content": [TEXT]},
    "streaming_elicitation": {"content": [TEXT]},
}
MIRRORED = {
    "type": "object",
    "properties": {"region": {"type": "string", "x-mcp-header": "Region"}},
}
RICH = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@pytest.fixture
def talking():
    with TalkingUpstream({"builder-key": "builder"}) as upstream:
        yield upstream


@pytest.fixture
def with_token(caller, builder, talking):
    """The suite cannot send a token, so it goes through a relay that adds one."""
    upstream = talking
    for name, wire in FIXTURES.items():
        result = mcp_types.CallToolResult.model_validate(wire)
        upstream.add_tool(name, description=name, handler=lambda _, result=result: result)
    upstream.add_tool("custom_headers", description="Mirrors an argument.", schema=MIRRORED)
    upstream.add_tool("schema_2020_12_tool", description="Has a rich schema.", schema=RICH)
    for name in ("test", "json"):
        make.connection(builder, make.server(builder, upstream, name=name))

    async def relay(request):
        headers = [*request.headers.items(), ("Authorization", f"Bearer {caller.jwt}")]
        url, body = caller.site + request.path, await request.read()
        async with aiohttp.request(request.method, url, headers=headers, data=body) as answer:
            kept = ("Content-Type", "Mcp-Session-Id")
            passed = {name: answer.headers[name] for name in kept if name in answer.headers}
            response = web.StreamResponse(status=answer.status, headers=passed)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    with serving(relay) as origin:
        yield origin


ALWAYS = [
    *("tools-list", "tools-call-simple-text", "tools-call-image", "tools-call-audio"),
    *("tools-call-embedded-resource", "tools-call-mixed-content", "tools-call-error"),
    *("json-schema-2020-12", "dns-rebinding-protection", "tools-call-with-progress"),
    *("resources-list", "resources-read-text", "resources-read-binary", "resources-templates-read"),
    *("prompts-list", "prompts-get-simple", "prompts-get-with-args", "prompts-get-with-image"),
    *("prompts-get-embedded-resource", "completion-complete", "server-sse-multiple-streams"),
]
INPUT_REQUIRED = [
    *("basic-elicitation", "request-state", "multi-round", "missing-input-response"),
    *("non-tool-request", "result-type", "unsupported-methods", "tampered-state"),
    *("ignore-extra-params", "validate-input"),
]
# docs/contributors/mcp-client.md says why the suite's other scenarios do not apply.
SCENARIOS = {
    "2025-11-25": [
        *ALWAYS,
        *("server-initialize", "ping", "tools-call-elicitation"),
        *("elicitation-sep1034-defaults", "elicitation-sep1330-enums"),
    ],
    "2026-07-28": [
        *ALWAYS,
        *("server-stateless", "caching", "sep-2164-resource-not-found"),
        *(f"input-required-result-{each}" for each in INPUT_REQUIRED),
        *("http-header-validation", "http-custom-header-server-validation"),
    ],
}
# These need a tool that asks its client for sampling.
CHECKS_THAT_DO_NOT_APPLY = re.compile("sep-2575-.*(undeclared|missing)-capability")


@pytest.mark.parametrize("revision", SCENARIOS)
def test_the_conformance_scenarios_of_all_that_the_gateway_offers_pass(
    with_token, revision, tmp_path
):
    def run(slug, *selection):
        command = node.command("conformance", "server", "--url", f"{with_token}/{slug}", *selection)
        options = ["--spec-version", revision, "--output-dir", tmp_path / slug]
        subprocess.run([*command, *options], env=node.environment(), capture_output=True)

    run("test", "--suite", "all")
    run("json", "--scenario", "json-schema-2020-12")
    faults = {}
    for scenario in SCENARIOS[revision]:
        slug = "json" if scenario.startswith("json") else "test"
        [report] = (tmp_path / slug).glob(f"server-{scenario}-20??-*/checks.json")
        checks = json.loads(report.read_text())
        applying = [each for each in checks if not CHECKS_THAT_DO_NOT_APPLY.match(each["id"])]
        failed = [each for each in applying if each["status"] in ("FAILURE", "WARNING")]
        if failed or not any(each["status"] == "SUCCESS" for each in applying):
            faults[scenario] = [(each["id"], each.get("errorMessage")) for each in failed]
    assert not faults, json.dumps(faults)
