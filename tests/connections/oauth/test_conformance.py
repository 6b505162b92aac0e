"""The client scenarios of @modelcontextprotocol/conformance, through Pinkfish's pages and calls.

The suite starts a client command for each scenario. Ours only hands the scenario to this
process, which plays it as an admin would, and waits until that is done.
"""

import contextlib
import json
import re
import shlex
import socket
import subprocess
import sys

import pytest
from django.urls import reverse

from connections import client
from connections.client.exchange import MODES, NO_LISTENER, Listener
from connections.models import Server
from connections.servers import add_server
from connections.upstream import list_upstream_tools
from core.event_loop import wait_for
from tests.support import node
from tests.support.calls import call_upstream
from tests.support.oauth import approve, start

pytestmark = pytest.mark.peers

# docs/contributors/mcp-client.md gives the reason for each.
EXCEPTIONS = {
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "auth/dpop",
    "auth/dpop-nonce",
    "auth/enterprise-managed-authorization",
    "auth/wif-jwt-bearer",
}
HAND_OVER = """
import os, socket, sys
line = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
context = os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")
line.sendall(f"{os.environ['MCP_CONFORMANCE_SCENARIO']} {sys.argv[2]} {context}\\n".encode())
line.recv(1)
"""
MAX_SIGN_INS = 3


def play(admin, browser, scenario, url, context):
    auth = "oauth" if scenario.startswith("auth/") else "none"
    server = Server(organization=admin.organization, owner=admin, name=scenario, url=url, auth=auth)
    add_server(admin, server)
    if auth == "none":
        with contextlib.suppress(client.UpstreamError):
            use_tools(server, None, context, Listener(ask=accept_untouched, modes=MODES))
        return
    if "client_secret" in context:
        page = reverse("oauth:client", args=[server.slug])
        if (shown := browser.get(page)).status_code == 200:
            app = {"client_id": context["client_id"], "secret": context["client_secret"]}
            browser.post(page, app | {"issuer": shown.context["provider"].issuer})
    fields = {}
    for _ in range(MAX_SIGN_INS):
        started = start(browser, server, **fields)
        if started.status_code != 302 or browser.get(approve(started)).status_code != 302:
            return
        connection = server.connections.get()
        fields = {"connection": connection.pk}
        try:
            return use_tools(server, connection, context)
        except client.UpstreamError as error:
            if not ("Reconnect" in str(error) or server.connections.get().needs_reconnect):
                return


async def accept_untouched(questions):
    """A person who accepts each form without filling it in."""
    return {key: {"action": "accept", "content": {}} for key in questions}


def use_tools(server, connection, context, listener=NO_LISTENER):
    tools = list_upstream_tools(server, connection)
    examples = {
        "number": 2,
        "integer": 2,
        "string": "text",
        "object": tools and tools[0]["inputSchema"],
    }
    calls = context.get("toolCalls") or [
        {
            "name": tool["name"],
            "arguments": {
                name: examples.get(described.get("type"))
                for name, described in tool["inputSchema"].get("properties", {}).items()
            },
        }
        for tool in tools
    ]
    for call in calls:
        call_upstream(server, connection, call["name"], call["arguments"], listener)


@pytest.mark.parametrize(
    "scenarios", ["--requirements=2025-11-25", "--requirements=2026-07-28", "--suite=backcompat"]
)
def test_the_client_scenarios_pass(scenarios, admin, signed_in, settings, tmp_path):
    settings.PINKFISH_OUTBOUND_ALLOW = ["localhost", "127.0.0.1"]
    # The client id that the suite expects. Nothing fetches it.
    settings.PINKFISH_OAUTH_METADATA_URL = "https://conformance-test.local/client-metadata.json"
    (tmp_path / "hand_over.py").write_text(HAND_OVER)
    report = tmp_path / "report.txt"
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener, report.open("w") as out:
        hand_over = [sys.executable, "-S", "hand_over.py", str(listener.getsockname()[1])]
        arguments = ["client", scenarios, "--timeout", "170000", "--verbose"]
        suite = subprocess.Popen(
            node.command("conformance", *arguments, "--command", shlex.join(hand_over)),
            env=node.environment(),
            cwd=tmp_path,
            stdout=out,
            stderr=out,
        )
        listener.settimeout(0.1)
        try:
            while suite.poll() is None:
                with contextlib.suppress(TimeoutError), listener.accept()[0] as line:
                    scenario, url, context = line.makefile().readline().split(" ", 2)
                    play(admin, signed_in(admin), scenario, url, json.loads(context))
                    wait_for(client.close_all())
        finally:
            suite.kill()
    summary = report.read_text().partition("SUITE SUMMARY")[2]
    passed = set(re.findall(r"^✓ (\S+):", summary, re.MULTILINE))
    failed = set(re.findall(r"^✗ (\S+):", summary, re.MULTILINE))
    assert passed, report.read_text()
    assert failed <= EXCEPTIONS, summary
    assert not passed & EXCEPTIONS
