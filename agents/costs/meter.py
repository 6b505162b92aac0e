"""Counting what one turn of a model uses, however the turn ends: for its run, day and budgets."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID, uuid4, uuid5
from weakref import WeakValueDictionary

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from accounts.models import Member, Team
from agents.costs.budgets import charge, refusal, reserve
from agents.costs.prices import find_price
from agents.llm.context_window import BYTES_PER_TOKEN, frame_size, history_size, reply_tokens
from agents.llm.messages import DEFAULT_CONTEXT_TOKENS, Message, ToolOffer, Usage
from agents.loop.pictures import has_files
from agents.models import Agent, Budget, DailyUsage, LanguageModel
from core.db.prepared import Update, prepared, prepared_update, prepared_values
from core.money import to_units
from core.stages import in_stage
from runs.models import Run
from runs.supervisor import RunSupervisor
from tools.calls.context import CallContext

POLL_SECONDS = 0.25


class _Line:
    """This process's turns that wait for room in one budget. Only the first asks the database."""

    def __init__(self) -> None:
        self.lock, self.has_moved = asyncio.Lock(), asyncio.Event()


_lines: WeakValueDictionary[UUID, _Line] = WeakValueDictionary()


class Meter:
    """Make it in a stage, and take the turn within `async with`, which waits for room in the
    turn's budgets. Both raise `RunFailed`. The price and the teams are those of its making.
    """

    def __init__(self, context: CallContext, model: LanguageModel) -> None:
        self.model, self.price = model, find_price(model)
        self.tries: list[Usage] = []
        self.reported: list[Usage] = []  # those recorded that the provider itself counted
        self._supervisor = RunSupervisor.of(context)
        self._run, self._id = self._supervisor.run, uuid4()
        self._context_tokens = self._prompt_tokens = model.context_tokens or DEFAULT_CONTEXT_TOKENS
        self._is_reserved = False

        # An outside caller spends in the name of the member who let them in.
        self._payer = context.member.sponsor_id or context.member.pk
        rows = _teams_and_any_budget(self._payer)
        own = (team for team, at, _ in rows if at and UUID(str(at)) == model.organization_id)
        self._teams = sorted(UUID(str(each)) for each in own)
        # The agents and workflows at work, the outermost first.
        self._chain = [UUID(via.key.partition(":")[2]) for via in context.via]
        subjects = (self._payer, *self._teams, *self._chain, self._run.source, model.pk)
        self._charged_to = [each for each in subjects if each]
        budgets = _budgets_of(self._charged_to) if any(row[2] for row in rows) else []
        self._budgets = [each.pk for each in budgets]
        if self.price is None and (budget := next((x for x in budgets if not x.model_id), None)):
            raise refusal(
                self._run,
                f"The {budget.title} cannot be kept, because the price of the model “{model}” is "
                "unknown. An admin can enter it under Models.",
                "A budget applies, and the model has no price.",
            )

    def expect(
        self, instructions: str, history: Sequence[Message], tools: Sequence[ToolOffer]
    ) -> None:
        """Reserve for this prompt, and not for a full context. Files may be of any size."""
        if self._budgets and not has_files(history):
            size = history_size(history) + frame_size(instructions, tools)
            self._prompt_tokens = min(size // BYTES_PER_TOKEN, self._context_tokens)

    def add_lost_try(self, history: Sequence[Message]) -> None:
        """Count a request that its worker did not live to count."""
        sent = min(history_size(history) // BYTES_PER_TOKEN, self._context_tokens)
        self.tries.append(Usage(sent, 0, is_estimate=True))

    async def __aenter__(self) -> None:
        if not self._budgets:
            return
        try:
            await self._wait_for_room()
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        if self.tries or self._is_reserved:
            # The turn failed or was stopped. This needs no lease, as the money is spent.
            await in_stage(transaction.atomic(self.record))
        for line in filter(None, map(_lines.get, self._budgets)):
            line.has_moved.set()

    async def _wait_for_room(self) -> None:
        full = next((each for each in self._budgets if each in _lines), None)
        full = full or await in_stage(self._reserve)
        while (waited_for := full) is not None:
            line = _lines.setdefault(waited_for, _Line())
            clock = asyncio.create_task(self._hold_clock())
            try:
                async with line.lock:
                    line.has_moved.clear()
                    while (full := await in_stage(self._reserve)) == waited_for:
                        with suppress(TimeoutError):
                            async with asyncio.timeout(POLL_SECONDS):
                                await line.has_moved.wait()
                        line.has_moved.clear()
            finally:
                clock.cancel()

    async def _hold_clock(self) -> None:
        """Waiting does not count against the run's time limit."""
        while True:
            since = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)
            self._supervisor.note_waiting(since)

    def _reserve(self) -> UUID | None:
        full = reserve(self._budgets, self._id, self._run, self._most)
        self._is_reserved = full is None
        return full

    def _most(self, budget: Budget) -> int:
        """What the turn may use. A budget's first may fill the context, for all that is known."""
        sent = self._prompt_tokens if budget.largest_turn else self._context_tokens
        longest = Usage(sent, reply_tokens(self._context_tokens), cache_write_tokens=sent)
        return max(self._amount(budget, [longest]), budget.largest_turn)

    def _amount(self, budget: Budget, tries: Sequence[Usage]) -> int:
        return _tokens(tries) if budget.model_id else self._cost(tries)

    def _cost(self, tries: Sequence[Usage]) -> int:
        return sum(to_units(self.price.cost_of(each)) for each in tries) if self.price else 0

    def record(self) -> None:
        """Count the tries, within a transaction. Call `close` once that has committed."""
        price, tries = self.price, self.tries
        known = [each for each in tries if price and (price.is_free or not each.is_estimate)]
        unknown, cost = [each for each in tries if each not in known], self._cost(known)
        self.reported = [each for each in tries if not each.is_estimate]
        read = sum(each.input_tokens for each in self.reported)
        written = sum(each.output_tokens for each in self.reported)
        # The run, then budgets, then days: every turn locks them in this order.
        if unknown:
            _add_unknown_to_run(self._run, read, written)
        else:
            _add_to_run(self._run, read, written, cost)
        if self._budgets:
            charge(self._budgets, self._id, lambda budget: self._amount(budget, tries))
        if known:
            self._add_to_day(_tokens(known), cost, is_known=True)
        if unknown:
            self._add_to_day(_tokens(unknown), self._cost(unknown), is_known=False)

    def close(self) -> None:
        self.tries.clear()
        self._is_reserved = False

    def _add_to_day(self, tokens: int, cost: int, *, is_known: bool) -> None:
        day, charged_to = timezone.now().date(), " ".join(map(str, self._charged_to))
        pk = uuid5(self.model.organization_id, f"{day} {charged_to} {is_known}")
        if _add_to_day(pk, tokens, cost):
            return
        teams = Team.objects.filter(pk__in=self._teams).order_by("name")
        agent = Agent.with_coworker.filter(pk=self._chain[-1]).values_list("name", flat=True)
        first = DailyUsage(
            pk=pk,
            organization_id=self.model.organization_id,
            day=day,
            member=self._payer,
            member_name=Member.identities.values_list("user__email", flat=True).get(pk=self._payer),
            teams={str(each.pk): each.name for each in teams},
            agent=self._chain[-1],
            agent_name=agent.first() or "",
            root=self._chain[0],
            model=self.model.pk,
            model_name=self.model.name,
            charged_to=charged_to,
            is_known=is_known,
        )
        DailyUsage.objects.bulk_create([first], ignore_conflicts=True)
        _add_to_day(pk, tokens, cost)


def _tokens(tries: Sequence[Usage]) -> int:
    return sum(each.input_tokens + each.output_tokens for each in tries)


@prepared_values
def _teams_and_any_budget(member_id: UUID) -> QuerySet[Any, Any]:
    """The one read of a turn in an organization without budgets."""
    team = "user__groups__team"
    budgets = Budget.objects.filter(organization=OuterRef("organization"))
    member = Member.identities.filter(pk=member_id)
    return member.values_list(team, f"{team}__organization", Exists(budgets))


@prepared
def _budgets_of(subjects: list[UUID]) -> QuerySet[Budget]:
    return Budget.objects.filter(pk__in=subjects)


def _with_tokens(run: Run, read: int, written: int, cost: object) -> Update:
    counts = {
        "input_tokens": F("input_tokens") + read,
        "output_tokens": F("output_tokens") + written,
    }
    return Run.objects.filter(pk=run.pk), {**counts, "cost_usd": cost}


@prepared_update
def _add_to_run(run: Run, read: int, written: int, cost: int) -> Update:
    return _with_tokens(run, read, written, F("cost_usd") + cost)


@prepared_update
def _add_unknown_to_run(run: Run, read: int, written: int) -> Update:
    return _with_tokens(run, read, written, None)


@prepared_update
def _add_to_day(pk: UUID, tokens: int, cost: int) -> Update:
    counts = {"tokens": F("tokens") + tokens, "cost_usd": F("cost_usd") + cost}
    return DailyUsage.objects.filter(pk=pk), counts
