"""Many chats at once, calls that run together, waiting runs, and pages on many runs.

python -m benchmarks.load default|scaled [--only burst|crowd|lone|modes|reads|waiting|pages]
    [--chats N]
"""

import argparse
import asyncio
import json
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.chats import burst, crowd, lone, modes
from benchmarks.rig import BUILDER, MODES, Rig, on_database, running
from tests.support.model_server import call, calls, say
from tests.support.waiting import wait_until


def run_until(rig: Rig, token: str, status: str, run_id: str | None = None) -> dict[str, Any]:
    web = rig.webs[0]
    run_id = (
        run_id or web.request("POST", "/api/agents/sales/runs", token, {"message": "Hi"})[1]["id"]
    )
    wait_until(lambda: web.request("GET", f"/api/runs/{run_id}", token)[1]["status"] == status)
    return web.request("GET", f"/api/runs/{run_id}", token)[1]


def pages(rig: Rig) -> dict[str, Any]:
    rig.model.respond_with(lambda asked: say("Done.") if asked.tool_results else call("crm_whoami"))
    run = run_until(rig, rig.install.token(BUILDER, "api"), "succeeded")
    figures = {}
    for total in (10_000, 100_000):
        on_database(rig, f"copy_run({run['id']!r}, {total})")
        figures[total] = on_database(rig, "time_pages()")
    return {
        page: f"{queries} → {later[0]} queries, {ms} → {later[1]} ms,"
        f" {later[2] / relative:.2f} times as long by the yardstick"
        for (page, (queries, ms, relative)), later in zip(
            figures[10_000].items(), figures[100_000].values(), strict=True
        )
    }


def waiting(rig: Rig) -> dict[str, Any]:
    def threads() -> int:
        time.sleep(12)  # long enough for the sweeps to come by
        return sum(
            len(list(Path(f"/proc/{p.child.pid}/task").iterdir())) for p in rig.install.processes
        )

    risky = call("crm_delete_contact", {"id": "1"})
    rig.model.respond_with(lambda asked: say("Done.") if asked.tool_results else risky)
    token = rig.install.token(BUILDER, "api")
    run = run_until(rig, token, "waiting")
    with_one = threads()
    last = on_database(rig, f"copy_run({run['id']!r}, 10_000)")
    with_many = threads()
    [pause] = run_until(rig, token, "waiting", last)["waiting_for"]
    decider = rig.install.token(BUILDER, "approve")
    rig.webs[0].request("POST", f"/api/approvals/{pause['id']}/approve", decider, {})
    resumed = run_until(rig, token, "succeeded", last)["status"]
    return {"threads_with_1": with_one, "threads_with_10000": with_many, "one_approved": resumed}


def reads(rig: Rig) -> dict[str, Any]:
    """From the model's request for a turn of calls, of a second each, to its next request."""

    def seconds_for(count: int) -> float:
        asked = []

        def answer(request: Any) -> Any:
            asked.append(time.perf_counter())
            return say("Done.") if request.tool_results else calls(*[("crm_whoami", {})] * count)

        rig.model.respond_with(answer)
        run_until(rig, token, "succeeded")
        assert rig.model.requests[-1].tool_results == ["read"] * count
        return asked[1] - asked[0]

    definition, _ = rig.upstream.tools["whoami"]
    rig.upstream.tools["whoami"] = definition, lambda _: asyncio.sleep(1, "read")
    token = rig.install.token(BUILDER, "api")
    seconds_for(5)
    one, five = (statistics.median(seconds_for(count) for _ in range(3)) for count in (1, 5))
    return {"one, s": round(one, 3), "five, s": round(five, 3), "ratio": round(five / one, 3)}


def _on_own_install(part: Callable[[Rig], dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    def measure(mode: str, _chats: int | None) -> dict[str, Any]:
        with running(mode) as rig:
            return part(rig)

    return measure


PARTS = {"burst": burst, "crowd": crowd, "lone": lone, "modes": modes} | {
    part.__name__: _on_own_install(part) for part in (reads, waiting, pages)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--chats", type=int)
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    # A thousand chats take three thousand sockets.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for name in options.only or PARTS:
        figures = PARTS[name](options.mode, options.chats)
        print(name, json.dumps(figures, indent=2, ensure_ascii=False), flush=True)
