"""Counting what one turn of a model uses, however the turn ends."""

from django.db import transaction
from django.db.models import F

from agents.costs.prices import find_price
from agents.llm.messages import Usage
from agents.models import LanguageModel
from core.db.prepared import Update, prepared_update
from core.money import to_units
from runs.models import Run
from runs.supervisor import RunSupervisor
from tools.calls.context import CallContext


class Meter:
    """Make it in a stage. The price is that of this moment."""

    def __init__(self, context: CallContext, model: LanguageModel) -> None:
        self.run = RunSupervisor.of(context).run
        self.model, self.price = model, find_price(model)
        self.tries: list[Usage] = []

    @property
    def is_open(self) -> bool:
        return bool(self.tries)

    def record(self) -> None:
        """Count the tries, within a transaction. Call `close` once that has committed."""
        measured = [each for each in self.tries if not each.is_estimate]
        read = sum(each.input_tokens for each in measured)
        written = sum(each.output_tokens for each in measured)
        if self.price and (self.price.is_free or measured == self.tries):
            cost = sum(to_units(self.price.cost_of(each)) for each in measured)
            _add_to_run(self.run, read, written, cost)
        else:
            _add_unpriced_to_run(self.run, read, written)
        self.model.count_tokens(read + written)

    def close(self) -> None:
        self.tries.clear()

    def close_unfinished(self) -> None:
        """For a turn that failed or was stopped. It needs no lease, as the money is spent."""
        with transaction.atomic():
            self.record()
        self.close()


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
def _add_unpriced_to_run(run: Run, read: int, written: int) -> Update:
    return _with_tokens(run, read, written, None)
