"""Random histories of sharing, pinning and calling agree with a few lines that state the rules."""

from dataclasses import dataclass, field

from django.db import transaction
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from accounts.audit import OPERATOR
from accounts.members import change_member
from accounts.models import Level
from accounts.sharing import share, unshare
from agents.models import Agent
from agents.versions import publish_draft
from connections.actions import delete_connection
from connections.models import Connection
from connections.narrow_shares import share_narrowly
from pinkfish.access_preview.connection_shares import through_agent
from pinkfish.access_preview.preview import build_previews
from tests.support import make
from tests.support.calls import call_tool
from tools.calls.context import Via

EVERYONE = "everyone"
OWNERS = {"builder-key": "builder", "service-key": "builder", "teammate-key": "teammate"}
PEOPLE = ["builder", "teammate", "admin"]
CELLS = {
    "Broken pin": "broken pin",
    "Asked to connect": "connect",
    "Needs reconnecting": "reconnect",
    "Picks an account": "pick",
    "Pinned account": "a key",
    "Their own account": "a key",
    "A shared account": "a key",
}


@dataclass
class Rules:
    active: set = field(default_factory=lambda: set(PEOPLE))
    keys: set = field(default_factory=lambda: set(OWNERS))
    erased: set = field(default_factory=set)  # the keys whose owner has been deactivated
    shares: set = field(default_factory=set)  # (key, audience)
    narrow: set = field(default_factory=set)  # (key, audience, agent)
    accepted: set = field(default_factory=set)  # those of `narrow` that cover the live version
    pins: list = field(default_factory=lambda: [None])  # by agent

    def outcome(self, person, agent):
        if person not in self.active:
            return "refused"
        usable = [
            key
            for key in self.keys
            if OWNERS[key] in self.active
            and (
                OWNERS[key] == person
                or any((key, each) in self.shares for each in (person, EVERYONE))
                or any((key, each, agent) in self.accepted for each in (person, EVERYONE))
            )
        ]
        if pin := self.pins[agent]:
            chosen = pin if pin in usable else "broken pin"
        else:
            chosen = usable[0] if len(usable) == 1 else "pick" if usable else "connect"
        if chosen in self.erased:
            return "reconnect their own" if OWNERS[chosen] == person else "reconnect"
        return chosen


keys, people = st.sampled_from(sorted(OWNERS)), st.sampled_from(PEOPLE)
audiences = st.sampled_from([*PEOPLE, EVERYONE])
agents = st.integers(0, 1)


class History(RuleBasedStateMachine):
    def __init__(self, members, connections, first, upstream, seen):
        super().__init__()
        self.members, self.connections = members, connections
        self.holders = members | {EVERYONE: first.organization}
        self.upstream, self.seen = upstream, seen
        self.server = connections["builder-key"].server
        self.start = transaction.savepoint()
        self.rules = Rules()
        self.agents = [Agent.objects.get(pk=first.pk)]

    def teardown(self):
        transaction.savepoint_rollback(self.start)

    @initialize(shared=keys, narrow=keys, pin=st.none() | keys)
    def begin_with_something_to_lose(self, shared, narrow, pin):
        self.share(shared, EVERYONE)
        self.pin(pin, 0, "builder")
        self.share_narrowly(narrow, "admin", 0)

    @rule(key=keys, audience=audiences)
    def share(self, key, audience):
        if key in self.rules.keys:
            share(OPERATOR, self.connections[key], self.holders[audience], Level.RUN)
            self.rules.shares.add((key, audience))

    @rule(data=st.data())
    def unshare(self, data):
        if self.rules.shares:
            key, audience = data.draw(st.sampled_from(sorted(self.rules.shares)))
            unshare(OPERATOR, self.connections[key], self.holders[audience])
            self.rules.shares.remove((key, audience))

    @rule(key=keys, audience=audiences, agent=agents)
    def share_narrowly(self, key, audience, agent):
        agent %= len(self.agents)
        if key in self.rules.keys and OWNERS[key] in self.rules.active:
            through = through_agent(self.agents[agent], self.agents[agent].published)
            share_narrowly(
                self.members[OWNERS[key]], self.connections[key], self.holders[audience], through
            )
            self.rules.narrow.add((key, audience, agent))
            self.rules.accepted |= {s for s in self.rules.narrow if s[::2] == (key, agent)}

    @rule(key=st.none() | keys, agent=agents, publisher=people)
    def pin(self, key, agent, publisher):
        agent %= len(self.agents)
        rules, edited = self.rules, self.agents[agent]
        if key == rules.pins[agent] or publisher not in rules.active:
            return
        edited.tools = make.selection(self.server, pin=self.connections.get(key)).to_json()
        edited.save()
        publish_draft(self.members[publisher], edited)
        rules.pins[agent] = key
        here = {each for each in rules.narrow if each[2] == agent}
        rules.accepted -= here
        rules.accepted |= {each for each in here if OWNERS[each[0]] == publisher}

    @rule(key=keys)
    def delete(self, key):
        if key in self.rules.keys:
            delete_connection(OPERATOR, Connection.objects.get(pk=self.connections[key].pk))
            self.rules.keys.remove(key)

    @rule(agent=agents, person=people)
    def copy(self, agent, person):
        if len(self.agents) < 2 and person in self.rules.active:
            pin = self.rules.pins[agent % len(self.agents)]
            self.agents.append(
                make.agent(self.members[person], self.server, pin=self.connections.get(pin))
            )
            self.rules.pins.append(pin)

    @rule(person=people)
    def deactivate_or_reactivate(self, person):
        self.rules.active ^= {person}
        self.rules.erased |= {key for key, owner in OWNERS.items() if owner == person}
        member = self.members[person]
        change_member(OPERATOR, member, role=member.role, is_active=person in self.rules.active)

    @invariant()
    def everyone_calls_every_agent(self):
        for agent in range(len(self.agents)):
            self.call(agent)

    def call(self, agent):
        rows = dict(build_previews(self.members["builder"], self.agents[agent])[0].rows)
        for person, member in self.members.items():
            expected = self.rules.outcome(person, agent)
            # An owner gets the same prompt for connecting and for reconnecting.
            called = "connect" if expected == "reconnect their own" else expected
            assert outcome_of_call(member, self.agents[agent], self.upstream) == called
            expected = expected.removesuffix(" their own")
            previewed = CELLS[rows[member][0].label] if member in rows else "refused"
            assert previewed == ("a key" if expected in OWNERS else expected)
            self.seen.add(previewed)


def test_calls_and_the_access_preview_agree_with_the_rules(builder, teammate, admin, crm, upstream):
    members = {"builder": builder, "teammate": teammate, "admin": admin}
    connections = {key: make.connection(members[owner], crm, key) for key, owner in OWNERS.items()}
    first, seen = make.agent(builder, crm), set()

    @seed(3)
    def history():
        return History(members, connections, first, upstream, seen)

    limits = settings(max_examples=15, stateful_step_count=8, deadline=None, database=None)
    run_state_machine_as_test(history, settings=limits)
    # Few histories bring a deactivated owner back.
    assert seen | {"reconnect"} == {"refused", *CELLS.values()}


def outcome_of_call(member, agent, upstream):
    """The credential that the server received, or else why there was no call."""
    upstream.calls.clear()
    via = (Via(agent.key, str(agent.published_id)),)
    context = make.context(member, selection=agent.published.selection, via=via)
    summary = call_tool(context, "crm_whoami", {}).summary
    if upstream.calls:
        return upstream.calls[0].credential
    reasons = {
        "The connection pinned to": "broken pin",
        "Connection Required": "connect",
        'The connection "': "reconnect",
        "Several connections": "pick",
        "There is no tool": "refused",
    }
    return next((why for words, why in reasons.items() if summary.startswith(words)), summary)
