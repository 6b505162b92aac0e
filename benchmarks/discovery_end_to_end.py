"""Requests for `capabilities_discover` at the gateway of a new SQLite install: all that lies
between their bytes and the answer's, from the token check to the call record.

The application is imported inside functions, once Django has been set up.
"""

import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import django
from django.core.management import call_command

from tools.discovery.ranking.embedder import Embedder

CONNECTIONS = SKILLS = 20


@contextmanager
def new_install(model: str) -> Iterator[Embedder]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="pinkfish.settings",
            PINKFISH_DATA_DIR=folder,
            PINKFISH_RETRIEVAL_MODEL=model,
            PINKFISH_RATE_LIMIT="1000000/m",
            DATABASE_URL="",
            REDIS_URL="",
        )
        django.setup()
        call_command("migrate", verbosity=0)
        from tools.discovery.retrieval_model import embedder_loader

        embedder = embedder_loader().wait()
        if embedder is None:
            raise SystemExit(embedder_loader().status().message)
        yield embedder


def rank(slug: str, tools: list[dict[str, Any]], requests: Sequence[str]) -> list[list[str]]:
    """The ids that each request finds. Pinkfish's own tools compete, and go by their names."""
    member, names = _furnish(slug, tools)
    discover, ids = _connect(member), {name: id_ for id_, name in names.items()}
    return [[ids.get(name, name) for name in discover(request)] for request in requests]


def time_requests(tools: list[dict[str, Any]], requests: Sequence[dict[str, Any]]) -> None:
    """Twice, as access is checked for each server, and Seal-Tools has one for every two tools:
    first with the names of servers cut at their "/", which merges them, then as they are."""
    merged = [tool | {"server": tool["server"].partition("/")[0]} for tool in tools]
    for slug, listed in (("merged", merged), ("as-given", tools)):
        print(f"{len(listed)} tools on {len({tool['server'] for tool in listed})} servers")
        _measure(*_furnish(slug, listed), requests)


def _furnish(slug: str, tools: list[dict[str, Any]]) -> tuple[Any, dict[str, str]]:
    """A member who owns none of it and is shared all, and the tools' public names by id."""
    from accounts.audit import OPERATOR
    from accounts.members import add_member, create_organization
    from accounts.models import Level
    from accounts.sharing import share
    from tests.support import make
    from tests.support.catalog import listed_server
    from tools.servers.sync import store_tools
    from tools.skills.models import Skill

    organization = create_organization(OPERATOR, slug, slug)
    builder = add_member(OPERATOR, organization, "builder@example.com")
    teammate = add_member(OPERATOR, organization, "teammate@example.com")
    by_server, names = defaultdict(list), {}
    for tool in tools:
        by_server[tool["server"]].append(tool | {"inputSchema": tool["input_schema"]})
    for number, (name, listed) in enumerate(by_server.items()):
        server = listed_server(builder, name[:100], tools=())
        store_tools(server, listed)
        names |= {tool["id"]: f"{server.slug}_{tool['name']}" for tool in listed}
        if number < CONNECTIONS:
            make.connection(teammate, server)
        if number < SKILLS:
            skill = Skill(organization=organization, owner=builder, name=name, tools=[server.slug])
            skill.save()
            share(builder, skill, organization, Level.RUN)
    return teammate, names


def _connect(member: Any) -> Callable[[str], list[str]]:
    """A search for tools' names as this member, with every tool embedded."""
    from accounts.tokens import issue_token
    from core.event_loop import wait_for
    from gateway.admission import handle_request
    from tools.discovery.live_index import embed_batch
    from tools.discovery.retrieval_model import embedder_loader

    _token, jwt = issue_token(member, member, "Benchmark")
    headers = {"host": "localhost", "authorization": f"Bearer {jwt}"}

    def discover(text: str) -> list[str]:
        params = {"name": "capabilities_discover", "arguments": {"request": text}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        body = json.dumps(message).encode()
        reply = wait_for(handle_request("pinkfish-sidekick", "POST", headers, body))
        found = json.loads(reply.body)["result"]["structuredContent"]["tools"]
        return [tool["name"] for tool in found]

    discover("the first request, which builds the index")
    while (embedder := embedder_loader().current()) and embed_batch(embedder):
        pass
    return discover


def _measure(member: Any, names: dict[str, str], requests: Sequence[dict[str, Any]]) -> None:
    from gateway.calls import gateway_context
    from tools.discovery.learning import record_tool_use

    discover = _connect(member)
    for label, learns in (("no history", False), ("learning after each", True)):
        elapsed, used, hits = [], [], []
        for request in requests:
            started, began = time.perf_counter(), time.process_time()
            found = discover(request["request"])
            elapsed.append(1000 * (time.perf_counter() - started))
            used.append(1000 * (time.process_time() - began))
            relevant = [names[id_] for id_ in request["relevant"]]
            hits.append(found[0] in relevant)
            if learns:
                record_tool_use(gateway_context(member), relevant[0])
        print(
            f"  {label:<22}hit@1 {statistics.mean(hits):.1%}"
            f"   median {statistics.median(elapsed):.1f} ms"
            f" ({statistics.median(used):.1f} ms of CPU)"
            f"   95th percentile {statistics.quantiles(elapsed, n=20)[-1]:.1f} ms",
            flush=True,
        )
