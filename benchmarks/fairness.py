"""A member's first word alone, while a colleague starts runs that hang, and beside those.

python -m benchmarks.fairness default|scaled [--hung 1000] [--on model|tool]
"""

import argparse
import asyncio
import json
import resource
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.chats import Chat, open_pages, peak_megabytes
from benchmarks.rig import MODES, Rig, running
from tests.support.install import sales_workspace
from tests.support.model_server import ModelServer, call, fail
from tests.support.model_server.crowd import CrowdModel
from tests.support.waiting import wait_until

COLLEAGUE = "colleague@example.com"
CHATS, CHATS_IN_THE_BURST = 50, 20
# So that each series meets several sweeps and renewals of leases.
SECONDS_BETWEEN_CHATS = 0.15
CLIENTS = 8


def add_colleague(rig: Rig, hanging: ModelServer) -> str:
    """With an agent of their own, on the model `hanging`. Returns their token."""
    workspace = sales_workspace(rig.upstream, rig.model)
    own = {"slug": "hanging", "owner": COLLEAGUE}
    workspace["members"].append({"email": COLLEAGUE})
    workspace["models"].append(
        workspace["models"][0] | {"slug": "hanging", "base_url": hanging.url}
    )
    workspace["connections"].append(workspace["connections"][0] | own)
    workspace["agents"].append(workspace["agents"][0] | own | {"model": "hanging"})
    rig.install.apply(workspace)
    return rig.install.token(COLLEAGUE, "api")


async def first_words(chats: list[Chat], until: asyncio.Future[Any] | None = None) -> list[float]:
    """In milliseconds, of chats that are sent one after another."""
    delays = []
    for chat in chats:
        if until and until.done():
            break
        await chat.talk()
        delays.append((chat.text_at[0] - chat.sent_at) * 1000)
        await asyncio.sleep(SECONDS_BETWEEN_CHATS)
    return delays


async def compare(rig: Rig, model: CrowdModel, hung: int, on: str) -> dict[str, Any]:
    released = threading.Event()
    async with open_pages(rig, model, 2 * CHATS + CHATS_IN_THE_BURST) as chats:
        with ModelServer(key=rig.model.key) as hanging, ThreadPoolExecutor(CLIENTS) as clients:
            token = add_colleague(rig, hanging)
            hanging.respond_with(
                lambda _: call("crm_hold") if on == "tool" else released.wait() and fail(400)
            )

            def start_run(number: int) -> None:
                web, path = rig.webs[number % len(rig.webs)], "/api/agents/hanging/runs"
                status, answer = web.request("POST", path, token, {"message": "Hi"})
                assert status == 202, answer

            def start_hung_runs() -> None:
                list(clients.map(start_run, range(hung)))
                arrived = rig.upstream.calls if on == "tool" else hanging.requests
                wait_until(lambda: len(arrived) == hung, 120)

            series = {"alone": await first_words(chats[:CHATS])}
            in_burst = chats[CHATS:][:CHATS_IN_THE_BURST]
            starting = asyncio.ensure_future(asyncio.to_thread(start_hung_runs))
            series["while they start"] = await first_words(in_burst, starting)
            await starting
            series["beside them"] = await first_words([each for each in chats if not each.sent_at])
            still = rig.webs[0].request("GET", "/api/runs?status=running&page_size=1", token)[1]
            released.set()
    assert still["count"] == hung
    alone = statistics.median(series["alone"])
    return {
        name: f"median {statistics.median(delays):.1f} ms, slowest {max(delays):.0f} ms,"
        f" {statistics.median(delays) / alone:.2f} times the median alone"
        for name, delays in series.items()
    } | {"most memory, MB": round(peak_megabytes(rig))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--hung", type=int, default=1000)
    parser.add_argument("--on", choices=("model", "tool"), default="model")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with running(options.mode, model=(model := CrowdModel())) as rig:
        figures = asyncio.run(compare(rig, model, options.hung, options.on))
    print(json.dumps(figures, indent=2))
