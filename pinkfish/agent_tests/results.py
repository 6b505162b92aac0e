"""Running an agent's cases for a member, and judging what happened.

A result is its member's own, and is found by a fingerprint of the setup and the script. So it is
never shown for another draft, and nothing that it answers is paid for again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from django.db import transaction

from accounts.models import Member
from agents.models import Agent, StoredCase, Trial
from agents.testing.cases import Case, comparable, storable_text
from agents.testing.samples import NO_SAMPLE
from agents.testing.trials import start_trial
from agents.versions import lock_draft, snapshot_draft
from pinkfish.agent_tests.setups import Setup, live_setup
from runs.lifecycle import stop_run
from runs.models import Run, Surface
from tools.models import ToolCall

RUNNING, PASSED, FAILED, STOPPED = "running", "passed", "failed", "stopped"


@dataclass(frozen=True)
class Outcome:
    """A case's checks, held against the runs of one trial."""

    case: Case
    runs: list[Run]
    calls: list[ToolCall]

    @property
    def state(self) -> str:
        if not all(run.is_finished for run in self.runs):
            return RUNNING
        if any(run.status == Run.Status.CANCELLED for run in self.runs):
            return STOPPED
        return FAILED if self.reasons else PASSED

    @property
    def reply(self) -> str:
        output = self.runs[-1].output
        return "" if output is None else storable_text(output, indent=2)

    @property
    def cost(self) -> Decimal | None:
        return total_cost(self.runs)

    @property
    def unsampled(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.calls if each.summary == NO_SAMPLE))

    @cached_property
    def reasons(self) -> list[str]:
        """Why it has not passed."""
        return list(dict.fromkeys(self._find_reasons()))

    def _find_reasons(self) -> Iterator[str]:
        # The attempt counts, even if it was refused.
        tried = {each.name for each in self.calls}
        yield from (
            f"It called {e}, which it must not." for e in self.case.never_calls if e in tried
        )
        if ended := [run for run in self.runs if run.error]:
            yield f"It did not finish. {ended[0].error}"
        if any(run.status != Run.Status.SUCCEEDED for run in self.runs):
            return
        for each in self.calls:
            # A workflow goes on without an agent whose model failed, and so would hide that.
            if each.name.startswith("agent_") and each.started_at and each.is_error:
                yield f"{each.name} did not finish. {each.summary}"
        made = {each.name for each in self.calls if each.status != ToolCall.Status.REFUSED}
        for name in self.case.calls:
            if name in tried - made:
                yield next(
                    f"Its call was refused. {e.summary}" for e in self.calls if e.name == name
                )
            elif name not in made:
                yield f"It did not call {name}."
        reply = comparable(self.reply)
        for words in self.case.reply_contains:
            if comparable(words) not in reply:
                yield f"The reply does not contain “{words}”."


@dataclass
class Row:
    """A case on the draft, and beside it on the live version. None has not been run."""

    stored: StoredCase
    fault: str
    draft_key: str
    live_key: str
    draft: Outcome | None = None
    live: Outcome | None = None

    @property
    def states(self) -> tuple[str, str]:
        return self.live.state if self.live else "", self.draft.state if self.draft else ""

    @property
    def has_passed(self) -> bool:
        return self.states[1] == PASSED

    @property
    def got_worse(self) -> bool:
        return self.states == (PASSED, FAILED)

    @property
    def got_better(self) -> bool:
        return self.states == (FAILED, PASSED)


class Suite:
    """The cases of an agent that `member` manages, tied to its draft as it is now."""

    def __init__(self, member: Member, agent: Agent, *, with_live: bool = False) -> None:
        self.member, self.agent = member, agent
        self.with_live = with_live and agent.published is not None
        self.rows: list[Row] = []
        if cases := list(agent.test_cases.all()):
            draft, live = Setup(member, agent), live_setup(member, agent)
            for stored in cases:
                script = stored.case.script
                live_key = live.fingerprint(script) if live and with_live else ""
                fault = draft.find_fault(stored.case, live)
                self.rows.append(Row(stored, fault, draft.fingerprint(script), live_key))
            self.read_outcomes()

    def read_outcomes(self) -> None:
        rows = [row for row in self.rows if not row.fault]
        keys = {key for row in rows for key in (row.draft_key, row.live_key) if key}
        runs = _latest_runs(self.member, keys)
        calls = _calls_of(run for each in runs.values() for run in each)

        def outcome(case: Case, key: str) -> Outcome | None:
            # Retention may have deleted some.
            if len(found := runs.get(key, [])) != len(case.messages):
                return None
            return Outcome(case, found, [each for run in found for each in calls[run.job]])

        for row in rows:
            row.draft = outcome(row.stored.case, row.draft_key)
            row.live = outcome(row.stored.case, row.live_key)

    @property
    def runs(self) -> set[Run]:
        outcomes = (each for row in self.rows for each in (row.draft, row.live) if each)
        return {run for outcome in outcomes for run in outcome.runs}

    @property
    def is_running(self) -> bool:
        return not all(run.is_finished for run in self.runs)

    @property
    def has_unrun(self) -> bool:
        rows = (row for row in self.rows if not row.fault)
        return any(row.draft is None or (self.with_live and row.live is None) for row in rows)

    @property
    def passed(self) -> int:
        return sum(row.has_passed for row in self.rows)

    @property
    def not_passed(self) -> int:
        return len(self.rows) - self.passed

    @property
    def worse(self) -> int:
        return sum(row.got_worse for row in self.rows)

    @property
    def cost(self) -> Decimal | None:
        return total_cost(self.runs)


@transaction.atomic
def run_tests(
    member: Member, agent: Agent, *, with_live: bool = False, again: bool = False, only: str = ""
) -> Suite:
    """Start what has no result, or with `again` all that is not running. Raises `Refused`.

    `only` is the id of one case.
    """
    lock_draft(agent)  # so that a second request finds the runs of the first
    suite = Suite(member, agent, with_live=with_live)
    started = {""}
    for row in suite.rows:
        if row.fault or only not in ("", str(row.stored.pk)):
            continue
        for key, outcome in ((row.draft_key, row.draft), (row.live_key, row.live)):
            if key not in started and (outcome is None or (again and outcome.state != RUNNING)):
                started.add(key)
                version = snapshot_draft(member, agent) if key == row.draft_key else agent.published
                assert version
                start_trial(member, version, row.stored.case.script, key)
    suite.read_outcomes()
    return suite


def stop_tests(member: Member, agent: Agent) -> None:
    runs = agent.runs.unfinished().filter(run_as=member, surface=Surface.TEST)
    # The newest first, so that ending one starts no other of its conversation.
    for run in runs.order_by("-created_at"):
        stop_run(member, run)


def total_cost(runs: Iterable[Run]) -> Decimal | None:
    """None if any one's is unknown."""
    costs = [run.cost_usd for run in runs]
    return None if None in costs else sum(filter(None, costs), Decimal(0))


def _latest_runs(member: Member, fingerprints: Collection[str]) -> dict[str, list[Run]]:
    trials = Trial.objects.filter(fingerprint__in=fingerprints, conversation__member=member)
    latest = dict(trials.order_by("created_at").values_list("fingerprint", "conversation"))
    runs = defaultdict(list)
    found = Run.objects.filter(conversation__in=latest.values())
    for run in found.defer("input").order_by("position"):
        runs[run.conversation_id].append(run)
    return {fingerprint: runs[conversation] for fingerprint, conversation in latest.items()}


def _calls_of(runs: Iterable[Run]) -> dict[str, list[ToolCall]]:
    calls = defaultdict(list)
    found = ToolCall.objects.filter(job__in=[run.job for run in runs])
    for record in found.defer("wire_result", "checkpoint").order_by("created_at"):
        calls[record.job].append(record)
    return calls
