"""Sharing a connection along with an agent or workflow."""

from django.db import transaction

from accounts.models import Level, Member
from accounts.sharing import Audience, is_shared_with, share, shares_of
from agents.models import Agent, AgentVersion
from connections.models import Connection
from connections.narrow_shares import ThroughAgent, accept_version, share_narrowly
from workflows.targets import Target


def through_agent(agent: Agent, version: AgentVersion | None) -> ThroughAgent:
    return ThroughAgent(agent.key, agent.name, str(version.pk) if version else None)


@transaction.atomic
def share_connection_too(member: Member, target: Target, connection: Connection) -> None:
    """Give Run on the connection to everyone whom the agent or workflow is shared with."""
    for audience in _lacking(target, connection):
        share(member, connection, audience, Level.RUN)


@transaction.atomic
def share_connection_through(
    member: Member, agent: Agent, connection: Connection, version: AgentVersion | None
) -> None:
    """The same, but only through this agent. Shares in force keep their last day."""
    through = through_agent(agent, version)
    in_force = connection.narrow_shares.in_force().filter(through=agent.key)
    served = [each.audience for each in in_force]
    for audience in _lacking(agent, connection):
        if audience not in served:
            share_narrowly(member, connection, audience, through)
    accept_version(member, connection, through)


def _lacking(target: Target, connection: Connection) -> list[Audience]:
    """Those of its audiences that cannot use the connection as things are."""
    audiences = [each.audience for each in shares_of(target)]
    if target.organization in audiences:
        audiences = [target.organization]
    elif target.owner:
        audiences.append(target.owner)
    return [
        each
        for each in audiences
        if not is_shared_with(connection, each)
        and not (isinstance(each, Member) and (not each.is_active or connection.allows(each)))
    ]
