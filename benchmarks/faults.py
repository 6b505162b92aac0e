"""Runs with writes and approvals, while processes are killed. Counted at the upstream server.

    python -m benchmarks.faults default|scaled [--runs 1000] [--kills 50] [--seed 1]

Each run makes two writes that are not idempotent: one freely, and one that a person approves
(or, one time in five, rejects). Exits with 1 if a promise was broken.
"""

import argparse
import http.client
import json
import random
import sys
import threading
import time
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from benchmarks.rig import BUILDER, MODES, Rig, running
from tests.support.install import sales_workspace
from tests.support.model_server import call, say

# Short, so that the runs of a killed process are recovered before the next kill.
LEASE_SECONDS = "6"
SETTLE_SECONDS = 240


@dataclass
class Tally:
    accepted: int = 0
    kills: int = 0
    writes: int = 0
    outcome_unknown: int = 0
    written_twice: int = 0
    written_without_approval: int = 0
    said_done_but_not_written: int = 0
    lost_or_stuck: int = 0

    @property
    def kept_promises(self) -> bool:
        broken = self.written_twice, self.written_without_approval, self.said_done_but_not_written
        return not (any(broken) or self.lost_or_stuck)


def play_model(request: Any) -> Any:
    tag, results = request.user_messages[-1], request.tool_results
    if len(results) < 2:
        return call(("crm_free_write", "crm_risky_write")[len(results)], {"tag": tag})
    return say(json.dumps(results))


class Trial:
    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self.random = rig, random.Random(seed)
        self.api, self.decider = (rig.install.token(BUILDER, each) for each in ("api", "approve"))
        self.open: dict[str, str] = {}  # tags, by run id
        self.ended: dict[str, dict[str, Any]] = {}  # runs, by tag
        self.approved: set[str] = set()
        self.to_reject: set[str] = set()
        self.sent = self.unapproved = self.kills = 0
        self.writing = threading.Event()

    def write(self, upstream_call: Any) -> str:
        tag = upstream_call.arguments["tag"]
        self.unapproved += upstream_call.tool == "risky_write" and tag not in self.approved
        self.writing.set()
        return "written"

    def ask(self, method: str, path: str, token: str, body: Any = None) -> tuple[int, Any]:
        try:
            return self.random.choice(self.rig.webs).request(method, path, token, body)
        except (OSError, http.client.HTTPException):
            time.sleep(0.1)
            return 0, None

    def submit(self) -> None:
        # A new tag for each try: one that got no answer may have been stored all the same.
        self.sent += 1
        tag = f"run-{self.sent}"
        if self.random.random() < 0.2:
            self.to_reject.add(tag)
        status, run = self.ask("POST", "/api/agents/sales/runs", self.api, {"message": tag})
        if status == 202:
            self.open[run["id"]] = tag

    def attend(self, run_id: str) -> None:
        status, run = self.ask("GET", f"/api/runs/{run_id}", self.api)
        if status != 200:
            return
        tag = self.open[run_id]
        for pause in run["waiting_for"]:
            if tag not in self.to_reject:
                self.approved.add(tag)
            verb = "reject" if tag in self.to_reject else "approve"
            self.ask("POST", f"/api/approvals/{pause['id']}/{verb}", self.decider, {})
        if run["status"] in ("succeeded", "failed", "cancelled"):
            self.ended[self.open.pop(run_id)] = run

    def strike(self, kills: int) -> None:
        """Kill a process just as a write arrives upstream, or a random moment after."""
        rig, chance = self.rig, random.Random(self.random.random())
        for number in range(kills):
            self.allowed = (number + 1) / (kills + 1)
            for process in rig.install.processes:
                process.ready()
            self.writing.clear()
            self.writing.wait(20)
            time.sleep(chance.choice([0, chance.random() * 2]))
            victim = chance.choice([*rig.webs, *rig.workers, *rig.workers])
            victim.kill()
            self.kills += 1
            victim.start()
            if rig.redis and number == kills // 3:
                rig.redis.flush()
            if rig.postgres and number == 2 * kills // 3:
                victim.ready()
                rig.postgres.restart()
        self.allowed = 1.0

    def run(self, runs: int, kills: int) -> Tally:
        self.allowed = (
            0.0  # the share of the runs that may have begun, so that faults meet them all
        )
        striker = threading.Thread(target=self.strike, args=[kills], daemon=True)
        striker.start()
        progress = (0, time.monotonic())
        while len(self.ended) < runs and time.monotonic() - progress[1] < SETTLE_SECONDS:
            for _ in range(min(5, int(runs * self.allowed) - len(self.open) - len(self.ended))):
                self.submit()
            for run_id in list(self.open)[:20]:
                self.attend(run_id)
            if len(self.ended) > progress[0]:
                progress = (len(self.ended), time.monotonic())
            time.sleep(0.1)
        return self.tally(runs)

    def tally(self, runs: int) -> Tally:
        writes = Counter((each.tool, each.arguments["tag"]) for each in self.rig.upstream.calls)
        told = {
            (tool, tag): result
            for tag, run in self.ended.items()
            if run["status"] == "succeeded"
            for tool, result in zip(
                ("free_write", "risky_write"), json.loads(run["output"]), strict=True
            )
        }
        return Tally(
            accepted=len(self.open) + len(self.ended),
            kills=self.kills,
            writes=writes.total(),
            outcome_unknown=sum("Outcome unknown" in result for result in told.values()),
            written_twice=sum(count > 1 for count in writes.values()),
            written_without_approval=self.unapproved,
            said_done_but_not_written=sum(
                r == "written" and not writes[key] for key, r in told.items()
            ),
            lost_or_stuck=runs - len(told) // 2,
        )


def measure(mode: str, runs: int, kills: int, seed: int) -> Tally:
    with running(mode, PINKFISH_LEASE_SECONDS=LEASE_SECONDS) as rig:
        trial = Trial(rig, seed)
        for name in ("free_write", "risky_write"):
            rig.upstream.add_tool(name, handler=trial.write)
        rig.install.apply(sales_workspace(rig.upstream, rig.model, {"risky_write": "required"}))
        rig.model.respond_with(play_model)
        return trial.run(runs, kills)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    tally = measure(**vars(parser.parse_args()))
    print(json.dumps(asdict(tally), indent=2))
    sys.exit(not tally.kept_promises)
