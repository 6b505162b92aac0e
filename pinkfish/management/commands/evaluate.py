import logging
import time
from typing import Any

from django.core.management.base import CommandParser

from agents.models import Agent
from core.errors import Refused
from core.money import format_usd
from core.outages import require_disk_space
from pinkfish.agent_tests.results import Row, Suite, run_tests
from pinkfish.agent_tests.setups import Setup
from pinkfish.management.base import MemberCommand, choose_organization
from pinkfish.operations.database import migrate
from runs.engine import admit_run
from runs.lifecycle import RUN_LEASE, cancel_run, requeue_interrupted_run, wake_if_due
from runs.models import Run
from runs.shares import party_of
from tools.discovery.retrieval_model import embedder_loader
from tools.selection import DISCOVERY_THRESHOLD

POLL_SECONDS = 0.2


class Command(MemberCommand):
    help = "Run an agent's test cases on its draft, as its owner. Exits 1 unless all pass."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("organization", help="The organization's slug.")
        parser.add_argument("agent", help="The agent's slug.")

    def handle(self, *, organization: str, agent: str, **_: Any) -> None:
        migrate()
        found = Agent.objects.filter(organization=choose_organization(organization), slug=agent)
        if (subject := found.first()) is None:
            raise Refused(f"There is no agent “{agent}”.")
        if (owner := subject.owner) is None or not subject.allows(owner):
            raise Refused(f"“{subject}” has no active owner to run its tests as.")
        if not subject.test_cases.exists():
            raise Refused(f"“{subject}” has no test cases, so nothing was checked.")
        if sum(not e.locked for e in Setup(owner, subject).tools.values()) > DISCOVERY_THRESHOLD:
            embedder_loader().wait()  # or its search would rank otherwise than a server's
        suite = run_tests(owner, subject, again=True)
        _carry_out(suite)
        for row in suite.rows:
            self.report(row)
        total = len(suite.rows)
        self.stdout.write(f"{suite.passed} of {total} passed. Cost: {format_usd(suite.cost)}")
        if suite.not_passed:
            raise Refused(f"{suite.not_passed} of {total} tests did not pass.")

    def report(self, row: Row) -> None:
        lines = [f"{'PASS' if row.has_passed else 'FAIL'}  {row.stored}"]
        if row.draft is None:
            lines.append(row.fault or "It was not run.")
        elif not row.has_passed:
            lines += row.draft.reasons
            lines.append(f"Calls: {', '.join(each.name for each in row.draft.calls) or 'none'}")
            lines += [f"No sample: {name}" for name in row.draft.unsampled]
            lines.append(f"Reply: {row.draft.reply[:500] or 'none'}")
        # A model's text must not steer the terminal, or forge a line.
        plain = ("".join(each if each.isprintable() else " " for each in line) for line in lines)
        self.stdout.write("\n      ".join(plain))


def _carry_out(suite: Suite) -> None:
    """Work on the suite's runs, and no others, until they end. A server may take some of them."""
    runs = Run.objects.filter(pk__in=[run.pk for run in suite.runs]).defer("input")
    logging.disable(logging.INFO)  # "Run succeeded" would read like a verdict
    try:
        while runs.unfinished().exists():
            require_disk_space()
            for run in runs.filter(RUN_LEASE.lapsed()).unfinished():
                wake_if_due(run)
                lapsed = {"status": Run.Status.RUNNING, "due_at": run.due_at}
                requeue_interrupted_run(run, **lapsed)
            for run in runs.claimable():
                admit_run(str(run.pk), party_of(run), is_paced=False)
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        raise Refused("The tests were stopped.") from None
    finally:
        logging.disable(logging.NOTSET)
        for run in runs.unfinished().order_by("-created_at"):
            cancel_run(run)
    suite.read_outcomes()
