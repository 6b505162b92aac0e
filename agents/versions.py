"""An agent's life: draft, published versions, deletion. Callers have checked Manage."""

from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Member
from agents import publishing
from agents.models import Agent, AgentVersion
from runs.lifecycle import cancel_run
from runs.models import Run
from tools.embedded.models import Memory


@transaction.atomic
def create_agent(actor: Actor, agent: Agent) -> Agent:
    agent.save()
    audit(actor, "created", agent)
    return agent


def publish_agent(actor: Actor, agent: Agent) -> AgentVersion:
    return publishing.publish(actor, agent)


def restore_version(actor: Actor, version: AgentVersion) -> AgentVersion:
    return publishing.restore(actor, version.agent, version)


def draft_version(member: Member, agent: Agent) -> AgentVersion:
    return publishing.fix_draft(member, agent)


@transaction.atomic
def delete_agent(actor: Actor, agent: Agent) -> None:
    publishing.lock_for_deletion(agent)
    for run in Run.objects.unfinished().filter(agent=agent):
        cancel_run(run, "The agent was deleted.")
    Memory.objects.filter(agent=agent.key).delete()
    audit(actor, "deleted", agent)
    agent.delete()


def what_changed(before: AgentVersion | None, after: AgentVersion) -> str:
    return publishing.what_changed(before.definition() if before else None, after.definition())
