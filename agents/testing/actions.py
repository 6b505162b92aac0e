"""Changing an agent's test cases. Callers check Manage. No audit row quotes a case."""

from collections.abc import Sequence

from django.db import transaction

from accounts.audit import Actor, audit
from agents.chat.actions import erase_conversation
from agents.models import Agent, StoredCase, Trial
from agents.testing.cases import MAX_CASES, Case
from agents.versions import lock_draft
from core.errors import Refused
from runs.models import Conversation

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
    lock_draft(stored.agent)
    if not StoredCase.objects.filter(pk=stored.pk).update(content=case.to_json()):
        raise Refused("This test was deleted.")
    audit(actor, "test_changed", stored.agent, test=str(stored.pk))
    _erase_outdated_trials(stored.agent)


@transaction.atomic
def delete_case(actor: Actor, stored: StoredCase) -> None:
    lock_draft(stored.agent)
    audit(actor, "test_deleted", stored.agent, test=str(stored.pk))
    stored.delete()
    _erase_outdated_trials(stored.agent)


@transaction.atomic
def replace_cases(actor: Actor, agent: Agent, cases: Sequence[Case]) -> None:
    """Writes only if something differs."""
    if len(cases) > MAX_CASES:
        raise Refused(TOO_MANY)
    contents = [case.to_json() for case in cases]
    if contents != [each.content for each in agent.test_cases.all()]:
        lock_draft(agent)
        agent.test_cases.all().delete()
        StoredCase.objects.bulk_create(
            StoredCase(agent=agent, position=position, content=content)
            for position, content in enumerate(contents, 1)
        )
        audit(actor, "tests_replaced", agent, count=len(contents))
        _erase_outdated_trials(agent)


def _erase_outdated_trials(agent: Agent) -> None:
    """What is taken out of a case, as for being private, must not stay in anyone's runs of it."""
    scripts = [each.case.script.to_json() for each in agent.test_cases.all()]
    trials = Trial.objects.filter(conversation__agent=agent).exclude(fingerprint="")
    outdated = [each.pk for each in trials.iterator(50) if each.script not in scripts]
    for conversation in Conversation.objects.filter(trial__in=outdated):
        erase_conversation(conversation)
