"""A member's first word alone, beside a colleague's hung runs, and once those have been stopped.

python -m benchmarks.fairness default|scaled [--hung 1000] [--on model|tool]
"""

import argparse
import asyncio
import json
import resource
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.chats import Chat, open_pages, peak_megabytes
from benchmarks.rig import MODES, Rig, running
from tests.support.install import sales_workspace
from tests.support.model_server import ModelServer, call, fail
from tests.support.model_server.crowd import CrowdModel

COLLEAGUE = "colleague@example.com"
CHATS = 60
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
    async with open_pages(rig, model, 4 * CHATS) as chats:
        with ModelServer(key=rig.model.key) as hanging, ThreadPoolExecutor(CLIENTS) as clients:
            token = add_colleague(rig, hanging)
            hanging.respond_with(
                lambda _: call("crm_hold") if on == "tool" else released.wait() and fail(400)
            )

            def post(path: str, number: int = 0) -> Any:
                web = rig.webs[number % len(rig.webs)]
                status, answer = web.request("POST", path, token, {"message": "Hi"})
                assert status < 300, answer
                return answer

            def start_hung_runs() -> list[Any]:
                runs = list(clients.map(post, ["/api/agents/hanging/runs"] * hung, range(hung)))
                while len(rig.upstream.calls if on == "tool" else hanging.requests) < hung:
                    time.sleep(0.1)
                return runs

            series = {"alone": await first_words(chats[0::4])}
            starting = asyncio.ensure_future(asyncio.to_thread(start_hung_runs))
            series["while they start"] = await first_words(chats[1::4], starting)
            cancels = [f"/api/runs/{run['id']}/cancel" for run in await starting]
            series["beside them"] = await first_words(chats[2::4])
            # Each answers 200 only if its run was still unfinished.
            await asyncio.to_thread(lambda: list(clients.map(post, cancels)))
            await asyncio.sleep(5)
            series["alone again"] = await first_words(chats[3::4])
            released.set()
    alone = statistics.median(series["alone"] + series["alone again"])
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
