"""What to paste into a client to connect it to the gateway."""

import json
import shlex
from dataclasses import dataclass

from django.conf import settings

from gateway.models import GATEWAY

PLACEHOLDER = "YOUR_TOKEN"
# Pinned, since it is handed the token.
BRIDGE = "mcp-remote@0.15.1"
PYTHON_CLIENT = """\
import asyncio, httpx2
from mcp import Client
{imports}from mcp.client.streamable_http import streamable_http_client

async def main():
    {option} = {value}
    async with httpx2.AsyncClient({option}={option}, timeout={seconds}) as http:
        transport = streamable_http_client("{url}", http_client=http)
        async with Client(transport) as client:
            found = await client.call_tool("capabilities_discover", {{"request": "search the web"}})
            print(found.content[0].text)

asyncio.run(main())"""


@dataclass(frozen=True)
class ClientSetting:
    client: str
    where: str
    text: str


def client_settings(jwt: str, slug: str = GATEWAY) -> list[ClientSetting]:
    """With the token `jwt`. Without one, the clients that can do so sign in."""
    url, bearer = f"{settings.PINKFISH_URL}/{slug}", f"Bearer {jwt or PLACEHOLDER}"
    # A client may have both.
    name = "pinkfish" if slug == GATEWAY else slug
    with_token = {"url": url, "headers": {"Authorization": bearer}}
    server = with_token if jwt else {"url": url}
    # A script may use up its time, and then wait for one more tool.
    seconds = settings.PINKFISH_RUN_SECONDS + settings.PINKFISH_TOOL_SECONDS
    claude_code = json.dumps({"type": "http", **server, "timeout": seconds * 1000})
    discover = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "capabilities_discover", "arguments": {"request": "search the web"}},
    }
    hosted = ClientSetting(
        "claude.ai, ChatGPT and others",
        "Add a custom connector with this address. A hosted client must reach it over HTTPS.",
        url,
    )
    return [
        *([] if jwt else [hosted]),
        ClientSetting(
            "Claude Code",
            "Run this in a terminal." + ("" if jwt else " Then sign in with /mcp."),
            f"claude mcp add-json {name} \\\n  {shlex.quote(claude_code)}",
        ),
        ClientSetting(
            "Claude Desktop",
            "Add this to claude_desktop_config.json. It needs Node.js, and runs mcp-remote.",
            json.dumps({"mcpServers": {name: _bridge_settings(url, jwt)}}, indent=2),
        ),
        ClientSetting(
            "Cursor",
            "Add this to ~/.cursor/mcp.json.",
            json.dumps({"mcpServers": {name: with_token}}, indent=2),
        ),
        ClientSetting(
            "VS Code",
            "Run “MCP: Open User Configuration”, and add this to mcp.json.",
            json.dumps({"servers": {name: {"type": "http", **server}}}, indent=2),
        ),
        ClientSetting(
            "Codex",
            "Add this to ~/.codex/config.toml."
            + ("" if jwt else f" Run “codex mcp login {name}”."),
            f'[mcp_servers.{name}]\nurl = "{url}"\n'
            + (f'http_headers = {{ "Authorization" = "{bearer}" }}\n' if jwt else "")
            + f"tool_timeout_sec = {seconds}",
        ),
        ClientSetting(
            "Python",
            "Run this with version 2 of the mcp package.",
            PYTHON_CLIENT.format(url=url, seconds=seconds, **_python_credential(jwt)),
        ),
        ClientSetting(
            "curl",
            "Run this in a terminal to find a tool.",
            f'curl -s "{url}" \\\n  -H "Authorization: {bearer}" \\\n'
            f"  -H \"Content-Type: application/json\" \\\n  -d '{json.dumps(discover)}'",
        ),
    ]


def _python_credential(jwt: str) -> dict[str, str]:
    if jwt:
        return {"imports": "", "option": "headers", "value": f'{{"Authorization": "Bearer {jwt}"}}'}
    imports = "from mcp.client.oauth import BrowserAuth\n"
    return {"imports": imports, "option": "auth", "value": 'BrowserAuth("My script")'}


def _bridge_settings(url: str, jwt: str) -> dict[str, object]:
    """For a client whose file can only name commands. Some split an argument at its spaces."""
    arguments = ["-y", BRIDGE, url, *(["--allow-http"] if url.startswith("http://") else [])]
    if not jwt:
        return {"command": "npx", "args": arguments}
    arguments += ["--header", "Authorization:${PINKFISH_BEARER}"]
    return {"command": "npx", "args": arguments, "env": {"PINKFISH_BEARER": f"Bearer {jwt}"}}
