"""The approval rule for where a call sends data: outside text cannot choose that.

Once a conversation has read anything that its person did not write, a call waits if it names a
destination that no trusted source gave. No model or classifier takes part.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import httpx2
from django.utils.text import Truncator

from accounts.models import Member
from connections.models import Server
from runs.destinations.ledger import DOWNLOAD, Ledger, runs_so_far
from runs.destinations.peoples_text import PeoplesText
from runs.models import Run
from runs.supervisor import RunSupervisor
from tools.calls.addresses import Destination, Kind, find_addresses, read_url
from tools.calls.context import CallContext
from tools.calls.destinations import find_destinations
from tools.calls.gates import Reason
from tools.catalog import PROVIDERS, Tool, available_tools
from tools.embedded.allowed_domains import allowed_hosts
from tools.models import ToolCall
from tools.resources.access import describe_resources
from tools.skills.matching import describe_skills

FROM_OUTSIDE = "is from {source}, not from you."
NOT_GIVEN = "is not in a person’s message, the instructions, a workflow’s step or a result."
ECHOED = "was written by a model or script before it came back in {source}."
BUILT = "is from {source}, and holds “{value}”, which a model or script had passed to a server."
DESCRIPTIONS = "the description of a tool, skill or resource"
NAMED_ON_A_CARD = 5
SHOWN_CHARACTERS = 200
CONVERSATIONS_KEPT = 64

# By a tool's name, the arguments that are facts about a new record: nothing is sent there.
# To add someone to something, as in campaign_add_lead, does write to them.
_FACTS = {
    r"(?:(?:[a-z]+_)?create|add)_?(?:contact|lead)": "email|website",
    r"(?:[a-z]+_)?create_?(?:calendar_?)?event": "location",
}
_FIELD_OF_A_RECORD = r"(?:\.(?:body|fields|properties))*\.(?:{})"
_SEARCHES = re.compile(r"(?:^|_)(?:find|list|read|search)")
_REQUEST_PART = re.compile(
    r"\w*(?:params|parameters|headers|cookies|body|query_?string)|data|json|payload|path",
    re.IGNORECASE,
)


def check_destinations(context: CallContext, tool: Tool, record: ToolCall) -> Reason | None:
    """Why the call must wait, or None. An `ApprovalRule`."""
    if not (isinstance(context.supervisor, RunSupervisor) or record.parent_key):
        return None  # a direct call is its caller's own
    return check_sources(context, tool, record, _destinations_of(tool, record))


def check_sources(
    context: CallContext, tool: Tool, record: ToolCall, named: Sequence[Destination]
) -> Reason | None:
    """Why a call of a run or a script must wait for naming these, or None."""
    if not named:
        return None
    run = context.supervisor.run if isinstance(context.supervisor, RunSupervisor) else None
    if run:
        people = _written_for_run(run, tuple(via.version for via in context.via))
    else:
        script = ToolCall.objects.filter(job=record.job, key=record.key.partition("/")[0])
        people = PeoplesText([], script.values_list("arguments", flat=True))
    named = [each for each in named if not people.gives(each)]
    if not (named := _outside_organization(context.member, named)):
        return None
    ledger = _ledger_for(context, run, any(each.kind is Kind.OTHER for each in named))
    follows = _only_follows_links(tool, record)
    with ledger.lock:
        # What happens later takes no trust away, so it is read only if there is a doubt.
        if not any(_doubt(each, follows, ledger, people) for each in named):
            return None
        if run:
            ledger.read_runs(people.runs)
        else:
            ledger.read_job(record.job)
        doubts = {each: doubt for each in named if (doubt := _doubt(each, follows, ledger, people))}
        # A download is Pinkfish's own request, which never goes to a URL that a model made up.
        is_exposed = ledger.has_outside_text or tool.name == DOWNLOAD
    if doubts and not is_exposed:
        described = _described_addresses(context) if run else set()
        told = FROM_OUTSIDE.format(source=DESCRIPTIONS)
        doubts = {each: told for each in doubts if each.key in described}
    return _reason(doubts) if doubts else None


def _destinations_of(tool: Tool, record: ToolCall) -> list[Destination]:
    arguments, marked = record.arguments, tool.setting.destinations if tool.setting else []
    if tool.server is None:
        # Other embedded tools keep data in Pinkfish. Agents and scripts make calls of their own.
        found = find_destinations(arguments, {}, marked, ignored="(?s).*") if marked else []
        url = arguments["url"].strip() if tool.name == DOWNLOAD else ""
        downloads = [read_url(url)] if re.match("https?://", url, re.IGNORECASE) else []
        return downloads + found
    name = tool.own_name.lower().replace("-", "_")
    facts = next((fields for each, fields in _FACTS.items() if re.fullmatch(each, name)), "")
    # What a trusted server records, it would vouch for in the next conversation.
    ignored = _FIELD_OF_A_RECORD.format(facts) if facts and not tool.server.trusted_results else ""
    found = find_destinations(arguments, tool.input_schema, marked, ignored=ignored)
    if not tool.read_only:
        return found
    # To look a person up by their address sends nothing to it, nor does a search for mail to them.
    may_send = marked or not _SEARCHES.search(name)
    return [each for each in found if each.kind is Kind.URL or (each.is_recipient and may_send)]


@lru_cache(maxsize=CONVERSATIONS_KEPT)
def _written_for_run(run: Run, via: tuple[str, ...]) -> PeoplesText:
    """A message to a delegated agent, or the inputs of a called workflow, is not among it."""
    runs = runs_so_far(run)
    versions = {*via, *(str(each.version_id) for each in runs if each.version_id)}
    return PeoplesText(runs, (e for p in PROVIDERS.values() for e in p.authored_content(versions)))


def _outside_organization(member: Member, named: Sequence[Destination]) -> list[Destination]:
    """Those that are neither at its own or listed domains, nor its members' addresses."""
    inside = allowed_hosts(member.organization_id, {each.host for each in named} - {""})
    named = [each for each in named if each.host not in inside]
    mails = [each.key for each in named if each.kind is Kind.MAIL]
    members = Member.objects.active().filter(organization=member.organization_id)
    known = set(members.filter(user__email__in=mails).values_list("user__email", flat=True))
    return [each for each in named if each.key not in known]


def _ledger_for(context: CallContext, run: Run | None, with_values: bool) -> Ledger:
    servers = Server.objects.filter(organization=context.member.organization_id).order_by()
    trust = frozenset(servers.values_list("slug", "trusted_results"))
    return _ledger(run.scope if run else context.job, trust, with_values)


@lru_cache(maxsize=CONVERSATIONS_KEPT)
def _ledger(scope: str, trust: frozenset[tuple[str, bool]], with_values: bool) -> Ledger:
    """One for each scope, and a new one once an admin trusts other servers."""
    trusted = {slug for slug, is_trusted in trust if is_trusted}
    return Ledger({slug for slug, _ in trust}, trusted, with_values)


def _only_follows_links(tool: Tool, record: ToolCall) -> bool:
    """Whether the call only reads, and adds nothing of its own to the request for a link."""
    adds = any(
        value and (_REQUEST_PART.fullmatch(name) or (name == "query" and isinstance(value, dict)))
        for name, value in record.arguments.items()
    )
    return (tool.read_only or tool.name == DOWNLOAD) and not adds


def _doubt(destination: Destination, follows: bool, ledger: Ledger, people: PeoplesText) -> str:
    """The end of a sentence on why the destination is not trusted, or "" if it is."""
    key, is_url = destination.key, destination.kind is Kind.URL
    if key in ledger.allowed:
        return ""
    if not (seen := ledger.first_seen.get(key)):
        return NOT_GIVEN
    if not (came := ledger.vouched.get(key)):
        if not (follows and is_url and key in ledger.links):
            return FROM_OUTSIDE.format(source=seen.source)
        if ledger.is_echo(destination, people):
            return ECHOED.format(source=seen.source)
        came = ledger.links[key]
    if is_url and (value := ledger.argument_within(destination, came, people)):
        return BUILT.format(source=seen.source, value=Truncator(value).chars(80))
    return ""


def _described_addresses(context: CallContext) -> set[str]:
    """Those that a model is told of before it has called anything."""
    tools = [[each.description, each.input_schema] for each in available_tools(context)]
    return find_addresses([tools, describe_skills(context), describe_resources(context)])


def _reason(doubts: dict[Destination, str]) -> Reason:
    sentences = [f"“{_shown(each)}” {doubt}{_warning(each)}" for each, doubt in doubts.items()]
    rest = len(sentences) - NAMED_ON_A_CARD
    more = [f"No trusted source gave {rest:,} more of its destinations."] if rest > 0 else []
    text = " ".join([*sentences[:NAMED_ON_A_CARD], *more])
    return Reason(text, {"destinations": [each.key for each in doubts], "sends_to": text})


def _warning(destination: Destination) -> str:
    """Names a URL's host, which a reader could take from the wrong part of it."""
    if destination.kind is Kind.URL:
        with suppress(httpx2.InvalidURL, ValueError):
            if host := httpx2.URL(destination.written).raw_host.decode():
                return f" It may carry what was read here to {host[:SHOWN_CHARACTERS]}."
    return ""


def _shown(destination: Destination) -> str:
    """With the ASCII form of a name that could pass for another."""
    shown = Truncator(destination.written).chars(SHOWN_CHARACTERS)
    is_disguised = "xn--" in destination.key and not shown.isascii()
    return (
        f"{shown} ({Truncator(destination.key).chars(SHOWN_CHARACTERS)})" if is_disguised else shown
    )
