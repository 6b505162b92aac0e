"""Real clients sign in through Chromium, and call a tool as that member."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gateway.client_settings import client_settings
from gateway.sign_in.models import Consent
from tests.support import make, node
from tests.support.gateway import text
from tools.models import ToolCall

pytestmark = pytest.mark.peers

HERE = Path(__file__).parent


@pytest.fixture
def accounts(site, builder, teammate, crm):
    for member in (builder, teammate):
        make.connection(member, crm)


@contextlib.contextmanager
def running(*command, home):
    # The test opens the page that a client prints. `true` takes the place of its browser.
    env = node.environment() | {"HOME": str(home), "BROWSER": "true"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, pattern):
    printed = []
    for line in process.stdout:
        printed.append(line)
        if found := re.search(pattern, line):
            return found[0]
    pytest.fail("".join(printed))


def allow(page, name):
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    page.get_by_role("button", name="Allow").dblclick()


def test_the_pages_python_signs_in_as_pasted(accounts, teammate, open_page, tmp_path):
    [pasted] = [each.text for each in client_settings("") if each.client == "Python"]
    whoami = '"gateway_invoke", {"server": "crm", "tool": "whoami"}'
    script = pasted.replace('"capabilities_discover", {"request": "search the web"}', whoami)
    with running(sys.executable, "-u", "-c", script, home=tmp_path) as python:
        page = open_page(teammate, read_until(python, r"http://\S+"))
        allow(page, "My script")
        assert read_until(python, "^(teammate|builder)$") == "teammate"
    page.goto("/tokens/")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke My script (unverified)").click()
    expect(page.get_by_text("None yet.")).to_be_visible()


def test_the_typescript_client_signs_in_and_renews(accounts, site, builder, open_page, tmp_path):
    builder.user.set_password("a long password")
    builder.user.save()
    script = HERE / "signing_in_client.mjs"
    with running(node.node(), script, f"{site}/crm", "crm_whoami", home=tmp_path) as client:
        page = open_page(None, read_until(client, r"http://\S+/authorize\S+"))
        page.locator("[name=login]").fill(builder.email)
        page.locator("[name=password]").fill("a long password")
        page.keyboard.press("Enter")
        allow(page, "TypeScript")
        results = json.loads(read_until(client, r"^\[\{.*"))
    assert [text(each) for each in results] == ["builder", "builder"]
    assert (Consent.objects.get().address, Consent.objects.get().generation) == ("/crm", 2)


def test_mcp_remote_signs_in(accounts, site, teammate, open_page, tmp_path):
    command = node.command("mcp-remote", f"{site}/crm", "--allow-http", "--host", "127.0.0.1")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "tests", "version": "1"}
    with running(*command, home=tmp_path) as bridge:

        def ask(method, params):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=bridge.stdin, flush=True)
            return json.loads(read_until(bridge, r'^\{.*"jsonrpc".*'))["result"]

        allow(open_page(teammate, read_until(bridge, r"http://\S+/authorize\?\S+")), "MCP CLI")
        ask("initialize", hello)
        assert text(ask("tools/call", {"name": "crm_whoami", "arguments": {}})) == "teammate"
    assert ToolCall.objects.get().token_name.startswith("MCP CLI")
