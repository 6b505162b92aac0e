"""Random workflows meet random faults, crashes and resumes. Each write must arrive once."""

import itertools
import random
from collections import Counter
from contextlib import suppress

import pytest
from django.db import OperationalError

from approvals.pauses import approve, reject
from pinkfish.monitor.outcomes import settle_outcome
from runs.supervisor import RunSupervisor
from tests.support.workflows import each, let_pass, post, republish, tool_error, workflow
from workflows.resuming import resume_run
from workflows.starting import start_workflow

SEEDS = range(3)


class RandomWorkflows:
    """Makes steps, and beside them the writes that they should lead to, without the engine."""

    def __init__(self, owner, chance):
        self.owner, self.chance, self.numbers = owner, chance, itertools.count()

    def steps(self, depth, label="{{ inputs.label }}"):
        """The steps, and their writes for the label "@"."""
        made = [self.step(depth, label) for _ in range(self.chance.randint(1, 3))]
        return [step for step, _ in made], [name for _, names in made for name in names]

    def step(self, depth, label):
        chance, name = self.chance, f"s{next(self.numbers)}"
        keys, items = {}, [""]
        if depth and chance.random() < 0.4:
            items = list("abc"[: chance.randint(0, 3)])
            keys = each(*items) | {"at_once": chance.randint(1, 3)}
            label += f"{{{{ items.{name} }}}}"
        kinds = ["write", "write", "wait", "script"] + ["group", "branch", "nested"] * (depth > 0)
        kind = chance.choice(kinds)
        if kind in ("write", "script", "nested"):
            keys |= chance.choice([{}, {"approval": "required"}])
            keys |= {"retry": {"attempts": chance.randint(1, 3), "seconds": chance.choice([0, 60])}}
        body, writes = getattr(self, kind)(name, depth - 1, label)
        if kind == "branch":
            body = {"steps": [{"id": f"{name}_if", **body}]}
        writes = [write.replace("@", f"@{item}") for item in items for write in writes]
        return {"id": name, **body, **keys}, writes

    def write(self, name, _, label):
        return post(name, f"{name} {label}"), [f"{name} @"]

    def wait(self, *_):
        return {"wait": "1h"}, []

    def script(self, name, _, label):
        code = f"for n in 'xy':\n  call_tool('crm_post', {{'name': '{name}' + n + ' ' + label}})"
        step = {"code": code, "values": {"label": label}, "tools": ["crm_post"]}
        return step, [f"{name}x @", f"{name}y @"]

    def group(self, _, depth, label):
        steps, writes = self.steps(depth, label)
        return {"steps": steps}, writes

    def branch(self, _, depth, label):
        (yes, if_yes), (no, if_no) = self.steps(depth, label), self.steps(depth, label)
        holds = self.chance.randint(0, 1)
        return {"if": f"{{{{ `{holds}` }}}}", "steps": yes, "else": no}, if_yes if holds else if_no

    def nested(self, name, depth, label):
        steps, writes = self.steps(depth)
        workflow(self.owner, *steps, name=name, inputs={"label": {}})
        return {"tool": f"workflow_{name}", "arguments": {"label": label}}, writes


def add_faults(chance, ledger, upstream, monkeypatch):
    definition, write = upstream.tools["post"]
    fence = RunSupervisor.writing

    def unreliable_write(call):
        fault = chance.choice(["none"] * 5 + ["error", "lost", "busy"])
        ledger.lost = {call.arguments["name"]} if fault == "lost" else set()
        if fault == "busy":
            # For the next call, which never reaches its tool.
            upstream.turn_away.append((chance.choice([429, 503]), {"Retry-After": "60"}))
        return tool_error() if fault == "error" else write(call)

    def unreliable_database(supervisor):
        if chance.random() < 0.02:
            raise OperationalError("The worker is cut off.")
        return fence(supervisor)

    upstream.tools["post"] = definition, unreliable_write
    monkeypatch.setattr(RunSupervisor, "writing", unreliable_database)
    monkeypatch.setattr("runs.lifecycle.MAX_LAPSES", 1000)


def settle_truthfully(run, ledger):
    """The last of them resumes the run."""
    for call in run.calls().filter(status="unknown"):
        settle_outcome(run.run_as, call, happened=call.arguments["name"] in ledger.posted)
    run.refresh_from_db()


@pytest.mark.postgres
@pytest.mark.parametrize("seed", SEEDS)
def test_each_write_arrives_exactly_once(builder, ledger, upstream, monkeypatch, seed):
    chance = random.Random(seed)
    maker, writes = RandomWorkflows(builder, chance), []
    while not 4 <= len(writes) <= 12:
        steps, writes = maker.steps(depth=2)
    made = workflow(builder, *steps, inputs={"label": {}})
    run = start_workflow(builder, made.published, {"label": "@"}, surface="api")
    add_faults(chance, ledger, upstream, monkeypatch)
    for _ in range(200):
        with suppress(OperationalError):
            let_pass(run, days=1)
        run.refresh_from_db()
        assert max(Counter(ledger.posted).values(), default=1) == 1
        if run.status == "succeeded":
            break
        for pause in run.pauses().pending():
            chance.choice([approve] * 7 + [reject])(builder, pause)
        assert "internal error" not in run.error
        if run.status == "failed":
            settle_truthfully(run, ledger)
        if run.status == "failed":
            if mended := chance.random() < 0.3:
                steps.append(post(name := f"added{len(steps)}"))
                writes.append(name)
                republish(builder, made, *steps, inputs={"label": {}})
            resume_run(builder, run, mended=mended)
    assert (run.status, sorted(ledger.posted)) == ("succeeded", sorted(writes))
