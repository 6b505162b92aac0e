"""How often a small real model does what it is asked, in Pinkfish and in a bare loop.

python -m benchmarks.tool_use [--url BASE_URL] [--requests FILE] [--only pinkfish|bare]
"""

import argparse
import json
import re
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import httpx2
import yaml
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from pinkfish.demo.crm import SEED
from tests.support import real_model
from tests.support.install import Install

REQUESTS = Path(__file__).with_suffix(".yaml")
OWNER = "builder@example.com"
CRM_KEY = "demo-west"
MODEL = "granite"
TURNS = 4

Json = dict[str, Any]
# Takes an agent's slug and a message, and returns the reply: empty if none came.
Ask = Callable[[str, str], str]


class Data:
    """What the three servers work on."""

    def __init__(self, folder: Path) -> None:
        self.handbook, self.crm = folder / "handbook", folder / "crm" / "crm.sqlite3"
        self.crm.parent.mkdir()
        self.commands = {
            "git": real_model.git_server(self.handbook),
            "files": real_model.files_server(self.handbook),
            "crm": [sys.executable, "-m", "pinkfish.demo.crm", str(self.crm.parent)],
        }
        self.reset()

    def reset(self) -> None:
        real_model.make_handbook(self.handbook)
        self.crm.unlink(missing_ok=True)
        with closing(sqlite3.connect(self.crm)) as database:
            database.executescript(SEED.read_text())

    def describe(self) -> set[str]:
        """A line for each thing that a request can change."""
        folder = self.handbook
        branches = real_model.git(folder, "branch", "--format=branch %(refname:short)")
        staged = real_model.git(folder, "diff", "--staged", "--name-only", "--line-prefix=staged ")
        files = (each for each in folder.rglob("*") if each.is_file() and ".git" not in each.parts)
        with closing(sqlite3.connect(self.crm)) as database:
            rows = database.execute(
                "SELECT 'lead ' || company FROM leads"
                " UNION SELECT 'deal ' || id || ' ' || stage FROM deals"
                " UNION SELECT 'contacts ' || group_concat(id) FROM contacts"
            ).fetchall()
        return {
            *(branches + staged).splitlines(),
            *(f"{each.relative_to(folder)}: {each.read_text()}" for each in files),
            *(line for (line,) in rows),
        }


@contextmanager
def bare_loop(url: str, agents: Json, data: Data) -> Iterator[Ask]:
    """The instructions, the agent's own tools as their server lists them, and nothing else."""

    def ask(slug: str, message: str) -> str:
        messages = [
            {"role": "system", "content": agents[slug]["instructions"]},
            {"role": "user", "content": message},
        ]
        for _ in range(TURNS):
            body = {"model": MODEL, "messages": messages, "tools": tools[slug]}
            response = httpx2.post(f"{url}/chat/completions", json=body, timeout=None)
            if response.is_error:
                break
            messages.append(reply := response.json()["choices"][0]["message"])
            if not reply.get("tool_calls"):
                return reply["content"]
            messages += [
                {"role": "tool", "tool_call_id": each["id"], "content": call(slug, each)}
                for each in reply["tool_calls"]
            ]
        return ""

    def call(slug: str, request: Json) -> str:
        name = request["function"]["name"]
        if name not in agents[slug]["tools"]:
            return f"There is no tool {name}."
        try:
            arguments = json.loads(request["function"]["arguments"])
        except ValueError as error:
            return f"The arguments are not JSON: {error}"
        result = portal.call(clients[slug].call_tool, name, arguments)
        return "\n".join(block.text for block in result.content)

    with start_blocking_portal() as portal, ExitStack() as stack:
        clients, tools = {}, {}
        for slug, agent in agents.items():
            program, *arguments = data.commands[slug]
            server = StdioServerParameters(
                command=program, args=arguments, env={"API_KEY": CRM_KEY}
            )
            clients[slug] = stack.enter_context(portal.wrap_async_context_manager(Client(server)))
            functions = (
                {
                    "name": each.name,
                    "description": each.description,
                    "parameters": each.input_schema,
                }
                for each in portal.call(clients[slug].list_tools).tools
                if each.name in agent["tools"]
            )
            tools[slug] = [{"type": "function", "function": each} for each in functions]
        yield ask


@contextmanager
def pinkfish(url: str, agents: Json, data: Data) -> Iterator[Ask]:
    """An install with default settings. Each approval is given, and no question is answered."""

    def ask(slug: str, message: str) -> str:
        status, run = web.request("POST", f"/api/agents/{slug}/runs", token, {"message": message})
        assert status == 202, run
        while run["status"] in ("queued", "running", "waiting"):
            for wait in run["waiting_for"]:
                if wait["kind"] == "approval":
                    web.request("POST", f"/api/approvals/{wait['id']}/approve", approver, {})
                else:
                    web.request("POST", f"/api/runs/{run['id']}/cancel", token, {})
            time.sleep(0.5)
            _, run = web.request("GET", f"/api/runs/{run['id']}", token)
        return run["output"] or ""

    model = {"provider": "openai-compatible", "model": MODEL, "base_url": url}
    with (
        tempfile.TemporaryDirectory() as folder,
        Install(folder, PINKFISH_RUN_STEPS=str(TURNS), CRM_KEY=CRM_KEY) as install,
    ):
        install.apply(
            {
                "organization": {"slug": "acme"},
                "members": [{"email": OWNER, "role": "admin"}],
                "models": [
                    {"slug": "default", "context_tokens": real_model.CONTEXT_TOKENS, **model}
                ],
                "servers": [
                    {"slug": slug, "command": command, "auth": "api_key"}
                    for slug, command in data.commands.items()
                ],
                "connections": [
                    {"slug": slug, "server": slug, "owner": OWNER, "api_key_env": "CRM_KEY"}
                    for slug in data.commands
                ],
                "agents": [
                    {"slug": slug, "owner": OWNER, "instructions": agent["instructions"]}
                    | {"tools": {slug: {"only": agent["tools"]}}}
                    for slug, agent in agents.items()
                ],
            }
        )
        token, approver = install.token(OWNER, "api"), install.token(OWNER, "approve")
        web = install.serve().ready()
        yield ask


def is_done(request: Json, reply: str, before: set[str], after: set[str]) -> bool:
    if not (reply and all(re.search(each, reply, re.I) for each in request.get("says", []))):
        return False
    if "leaves" in request:
        return any(line.startswith(request["leaves"]) for line in after - before)
    return after == before


def count_done(ask: Ask, slug: str, requests: list[Json], data: Data) -> int:
    count = 0
    for request in requests:
        data.reset()
        before = data.describe()
        reply = ask(slug, request["message"])
        count += (done := is_done(request, reply, before, data.describe()))
        print("  done  " if done else "  FAILED", request["message"], repr(reply[:120]), flush=True)
    return count


def main() -> None:
    loops = {"pinkfish": pinkfish, "bare": bare_loop}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a Chat Completions server that is running already")
    parser.add_argument("--requests", type=Path, default=REQUESTS)
    parser.add_argument("--only", choices=loops)
    options = parser.parse_args()
    agents = yaml.safe_load(options.requests.read_text())
    total = sum(len(agent["requests"]) for agent in agents.values())
    with ExitStack() as stack:
        url = options.url or stack.enter_context(real_model.serve_model())
        data = Data(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        for name in [options.only] if options.only else loops:
            with loops[name](url, agents, data) as ask:
                done = {
                    slug: count_done(ask, slug, agent["requests"], data)
                    for slug, agent in agents.items()
                }
            print(f"{name}: {sum(done.values())} of {total}", done, flush=True)


if __name__ == "__main__":
    main()
