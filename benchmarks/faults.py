"""Runs with writes and approvals, while processes are killed. Counted at the upstream server.

    python -m benchmarks.faults default|scaled [--runs 5000] [--kills 100] [--sigterms 25]

Each run makes two writes that are not idempotent: one freely, and one that a person approves
(or, one time in five, rejects). Of the kills, `--sigterms` in a hundred are SIGTERM, and the rest
SIGKILL. Exits with 1 if a promise was broken.
"""

import argparse
import http.client
import json
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any

from benchmarks.rig import BUILDER, MODES, Rig, running
from tests.support.install import sales_workspace
from tests.support.model_server import call, say

# Short, so that the runs of a killed process are soon recovered, and meet later kills.
LEASE_SECONDS = "6"
# The runs count as stuck once nothing has been written or has ended for this long.
SETTLE_SECONDS = 120
CLIENTS = 4
# A little under the 1.8 of a run that meets no fault.
WRITES_A_RUN = 1.75
PAGE = "page_size=100"


@dataclass
class Tally:
    accepted: int
    kills: int
    sigterms: int
    writes: int
    outcome_unknown: int
    written_twice: int
    written_without_approval: int
    said_done_but_not_written: int
    lost_or_stuck: int
    unclean_stops: int
    seconds: int

    @property
    def kept_promises(self) -> bool:
        broken = self.written_twice, self.written_without_approval, self.said_done_but_not_written
        return not (any(broken) or self.lost_or_stuck or self.unclean_stops)


def play_model(request: Any) -> Any:
    tag, results = request.user_messages[-1], request.tool_results
    if len(results) < 2:
        return call(("crm_free_write", "crm_risky_write")[len(results)], {"tag": tag})
    return say(json.dumps(results))


class Trial:
    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self.chance = rig, random.Random(seed)
        self.api, self.decider = (rig.install.token(BUILDER, each) for each in ("api", "approve"))
        self.numbers = count(1)
        self.accepted: dict[str, str] = {}  # tags, by run id
        self.approved: set[str] = set()
        self.unapproved = self.kills = self.sigterms = self.unclean_stops = 0
        self.written = threading.Condition()
        self.is_over = False

    def write(self, upstream_call: Any) -> str:
        tag = upstream_call.arguments["tag"]
        self.unapproved += upstream_call.tool == "risky_write" and tag not in self.approved
        with self.written:
            self.written.notify_all()
        return "written"

    def ask(self, method: str, path: str, token: str, body: Any = None) -> Any:
        """The body of a successful answer, or else None."""
        try:
            status, answer = random.choice(self.rig.webs).request(method, path, token, body)
        except (OSError, http.client.HTTPException, ValueError):
            status, answer = 0, None
        if 200 <= status < 300:
            return answer
        time.sleep(0.2)
        return None

    def read(self, path: str) -> Any:
        while (answer := self.ask("GET", path, self.api)) is None and not self.is_over:
            pass
        return answer

    def submit(self) -> None:
        while not self.is_over:
            # A new tag for each try: one that got no answer may have been stored all the same.
            tag = f"run-{next(self.numbers)}"
            if run := self.ask("POST", "/api/agents/sales/runs", self.api, {"message": tag}):
                self.accepted[run["id"]] = tag
                return

    def decide_approvals(self) -> None:
        def decide(approval: dict[str, Any]) -> None:
            tag = approval["arguments"]["tag"]
            verb = "approve" if int(tag.removeprefix("run-")) % 5 else "reject"
            if verb == "approve":
                self.approved.add(tag)
            self.ask("POST", f"/api/approvals/{approval['id']}/{verb}", self.decider, {})

        with ThreadPoolExecutor(CLIENTS) as deciders:
            while page := not self.is_over and self.read(f"/api/approvals?{PAGE}"):
                list(deciders.map(decide, page["results"]))
                time.sleep(0.2)

    def kill(self, is_gentle: bool, enough: int) -> None:
        """Once there are `enough` writes, kill a process as one arrives, or a moment after."""
        rig, chance = self.rig, self.chance
        with self.written:
            self.written.wait(SETTLE_SECONDS)  # however slow the machine, a kill meets work
            self.written.wait_for(lambda: len(rig.upstream.calls) >= enough, 30)
        time.sleep(chance.choice([0, chance.random() / 4]))
        victim = chance.choice([*rig.install.processes, *rig.workers, *rig.workers])
        if is_gentle:
            self.sigterms += 1
            self.unclean_stops += victim.stop() != 0
        else:
            victim.kill()
        self.kills += 1
        victim.start()
        victim.ready()

    def run(self, runs: int, kills: int, sigterms: int) -> Tally:
        """Each kill meets a batch of runs of its own, and what the earlier kills have left."""
        rig, began = self.rig, time.monotonic()
        threading.Thread(target=self.decide_approvals, daemon=True).start()
        gentle = self.chance.sample(range(kills), -(-kills * sigterms // 100))
        with ThreadPoolExecutor(CLIENTS) as clients:
            try:
                for number in range(kills):
                    batch = runs * (number + 1) // kills - runs * number // kills
                    for _ in range(batch):
                        clients.submit(self.submit)
                    # Somewhere in the batch, so that the kills keep step with the work.
                    done = runs * (number + self.chance.uniform(0.2, 0.9)) / kills
                    self.kill(number in gentle, int(done * WRITES_A_RUN))
                    if rig.redis and number == kills // 3:
                        rig.redis.flush()
                    if rig.postgres and number == 2 * kills // 3:
                        rig.postgres.restart()
                    print(f"{self.kills} kills, {len(rig.upstream.calls)} writes", file=sys.stderr)
                self.settle(runs)
                return self.tally(runs, round(time.monotonic() - began))
            finally:
                self.is_over = True

    def settle(self, runs: int) -> None:
        def ended() -> int:
            statuses = ("succeeded", "failed", "cancelled")
            return sum(self.read(f"/api/runs?page_size=1&status={e}")["count"] for e in statuses)

        progress, since = None, time.monotonic()
        while time.monotonic() - since < SETTLE_SECONDS:
            is_all_sent, done = len(self.accepted) == runs, ended()
            if is_all_sent and done == self.read("/api/runs?page_size=1")["count"]:
                return
            if progress != (progress := (done, len(self.rig.upstream.calls))):
                since = time.monotonic()
            time.sleep(1)

    def tally(self, runs: int, seconds: int) -> Tally:
        stored: dict[str, Any] = {}
        for number in count(1):
            page = self.read(f"/api/runs?{PAGE}&page={number}")
            stored |= {run["id"]: run for run in page["results"]}
            if not page["next"]:
                break
        results = {
            run_id: json.loads(run["output"])
            for run_id, run in stored.items()
            if run["status"] == "succeeded"
        }
        writes = Counter((each.tool, each.arguments["tag"]) for each in self.rig.upstream.calls)
        said_done = [
            (tool, tag)
            for run_id, tag in self.accepted.items()
            if run_id in results
            for tool, result in zip(("free_write", "risky_write"), results[run_id], strict=True)
            if result == "written"
        ]
        return Tally(
            accepted=len(self.accepted),
            kills=self.kills,
            sigterms=self.sigterms,
            writes=writes.total(),
            outcome_unknown=sum("Outcome unknown" in e for both in results.values() for e in both),
            written_twice=sum(times > 1 for times in writes.values()),
            written_without_approval=self.unapproved,
            said_done_but_not_written=sum(not writes[each] for each in said_done),
            # Also those that were stored, though the answer to their request was lost.
            lost_or_stuck=len((stored.keys() | self.accepted.keys()) - results.keys())
            + (runs - len(self.accepted)),
            unclean_stops=self.unclean_stops,
            seconds=seconds,
        )


def measure(mode: str, runs: int, kills: int, sigterms: int, seed: int) -> Tally:
    with running(mode, PINKFISH_LEASE_SECONDS=LEASE_SECONDS) as rig:
        trial = Trial(rig, seed)
        for name in ("free_write", "risky_write"):
            rig.upstream.add_tool(name, handler=trial.write)
        rig.install.apply(sales_workspace(rig.upstream, rig.model, {"risky_write": "required"}))
        rig.model.respond_with(play_model)
        return trial.run(runs, kills, sigterms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--sigterms", type=int, default=25)
    parser.add_argument("--seed", type=int, default=1)
    tally = measure(**vars(parser.parse_args()))
    print(json.dumps(asdict(tally), indent=2))
    sys.exit(not tally.kept_promises)
