"""Changing an agent's test cases. Callers check Manage. No audit row quotes a case."""

from collections.abc import Sequence

from django.db import transaction

from accounts.audit import Actor, audit
from agents.models import Agent, StoredCase
from agents.testing.cases import MAX_CASES, Case
from agents.versions import lock_draft
from core.errors import Refused

TOO_MANY = f"An agent may have at most {MAX_CASES} tests."


@transaction.atomic
def add_case(actor: Actor, agent: Agent, case: Case) -> StoredCase:
    lock_draft(agent)
    positions = list(agent.test_cases.values_list("position", flat=True))
    if len(positions) >= MAX_CASES:
        raise Refused(TOO_MANY)
    position = max(positions, default=0) + 1
    stored = agent.test_cases.create(position=position, content=case.to_json())
    audit(actor, "test_added", agent, test=str(stored.pk))
    return stored


@transaction.atomic
def change_case(actor: Actor, stored: StoredCase, case: Case) -> None:
    if not StoredCase.objects.filter(pk=stored.pk).update(content=case.to_json()):
        raise Refused("This test was deleted.")
    audit(actor, "test_changed", stored.agent, test=str(stored.pk))


@transaction.atomic
def delete_case(actor: Actor, stored: StoredCase) -> None:
    audit(actor, "test_deleted", stored.agent, test=str(stored.pk))
    stored.delete()


@transaction.atomic
def replace_cases(actor: Actor, agent: Agent, cases: Sequence[Case]) -> None:
    """Writes only if something differs."""
    if len(cases) > MAX_CASES:
        raise Refused(TOO_MANY)
    contents = [case.to_json() for case in cases]
    if contents != [each.content for each in agent.test_cases.all()]:
        agent.test_cases.all().delete()
        StoredCase.objects.bulk_create(
            StoredCase(agent=agent, position=position, content=content)
            for position, content in enumerate(contents, 1)
        )
        audit(actor, "tests_replaced", agent, count=len(contents))
