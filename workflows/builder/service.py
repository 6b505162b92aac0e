"""The tools with which Coworker, or an outside agent with a `build` token, drafts and mends."""

from typing import Annotated, Any, Literal

from django.db.models import Q
from pydantic import Field

from accounts.models import Level
from accounts.models.tokens import Scope
from agents.editor.drafts import usable_toolsets
from agents.machine_edits import Writer, revision_of
from agents.models import Agent
from agents.testing.cases import MAX_SAMPLES
from core.db.fields import storable
from core.errors import Refused
from core.stages import in_thread
from core.web.rate_limit import check_rate_limit
from runs.models import CHATS, Run, Surface
from tools.calls.context import Call, CallContext
from tools.embedded.service import Service
from workflows.builder import testing
from workflows.builder.documents import Written, agent_as_yaml
from workflows.builder.guide import GUIDES
from workflows.builder.saving import Answer, describe_faults, editor_url, find_managed, save_draft
from workflows.editor.drafts import draft_as_yaml
from workflows.editor.report import draft_faults
from workflows.models import TARGETS, Target, Workflow
from workflows.starting import check_connections

MAX_YAML_LENGTH = 100_000
MAX_SAVES = "300/h"
MAX_TESTS = "120/h"
MAX_LISTED = 50  # of each kind


def _may_build(context: CallContext) -> bool:
    """Not Coworker over the API: building is no power of a token of scope `api`."""
    return (context.is_coworker and context.surface in CHATS) or context.token_scope == Scope.BUILD


service = Service(
    "builder",
    "Builder",
    "Draft, mend and test workflows and agents, for a person to publish.",
    offered=_may_build,
    choosable=False,
)

Kind = Literal["workflow", "agent"]
Slug = Annotated[
    str, Field(max_length=100, pattern=r"^[\w-]+$", description="Such as weekly-report.")
]
Yaml = Annotated[
    str, Field(max_length=MAX_YAML_LENGTH, description="All of it, as builder_guide shows.")
]
Revision = Annotated[
    str | None, Field(max_length=100, description="From reading it. Leave it out for a new one.")
]
Samples = Annotated[
    dict[str, Any] | None,
    Field(max_length=MAX_SAMPLES, description="By tool name, the result that its calls get."),
]


@service.tool("Read the Building Guide", read_only=True)
def guide(call: Call, kind: Kind = "workflow") -> str:
    """Get the YAML format for building a workflow or an agent. Read it before you draft one."""
    return GUIDES[kind]


@service.tool("List Workflows and Agents", read_only=True)
def list_drafts(
    call: Call, query: Annotated[str, Field(max_length=100, description="Part of a name.")] = ""
) -> Answer:
    """List the workflows and agents whose drafts you may edit."""
    words, answer = storable(query).strip(), dict[str, Any]()
    for kind, model in TARGETS.items():
        managed = model.objects.restrict(call.context.member, Level.MANAGE)
        found = managed.filter(Q(name__icontains=words) | Q(slug__icontains=words))
        rows: list[Any] = list(found.select_related("published")[: MAX_LISTED + 1])
        answer[f"{kind}s"] = [_summary(each) for each in rows[:MAX_LISTED]]
        if rows[MAX_LISTED:]:
            answer["note"] = "There are more. Give a query."
    return answer


@service.tool("Read a Workflow’s Draft", read_only=True)
def read_workflow(call: Call, slug: Slug) -> Answer:
    """Get a workflow's draft as YAML, with its faults and revision, in order to change it."""
    workflow = find_managed(call.context.member, Workflow, slug)
    text = draft_as_yaml(workflow)
    return _describe(call, workflow, text) | {"faults": _faults_of(call, workflow)}


@service.tool("Read an Agent’s Draft", read_only=True)
def read_agent(call: Call, slug: Slug) -> Answer:
    """Get an agent's draft as YAML, with its revision, in order to change it."""
    agent = find_managed(call.context.member, Agent, slug)
    return _describe(call, agent, agent_as_yaml(call.context.member, agent))


@service.tool("Save a Workflow’s Draft", idempotent=True)
def save_workflow(call: Call, slug: Slug, yaml: Yaml, revision: Revision = None) -> Answer:
    """Create, build or change a workflow, which automates fixed steps, by saving its draft.
    Answers the faults to mend, and the url at which the person can publish it."""
    return save_draft(_writer(call.context), Workflow, slug, yaml, revision)


@service.tool("Save an Agent’s Draft", idempotent=True)
def save_agent(call: Call, slug: Slug, yaml: Yaml, revision: Revision = None) -> Answer:
    """Create, build or change an agent, an assistant with instructions and tools, by saving its
    draft. Answers the faults to mend, and the url at which the person can publish it."""
    return save_draft(_writer(call.context), Agent, slug, yaml, revision)


@service.tool("Test a Workflow’s Draft", read_only=True)
async def test_workflow(
    call: Call, slug: Slug, inputs: dict[str, Any] | None = None, samples: Samples = None
) -> Answer:
    """Test a workflow's draft without side effects, and get each step's arguments and result or
    error. No real tool is called: each gets its sample, or what it last gave in this conversation,
    or else is skipped."""
    workflow = await in_thread(find_managed, call.context.member, Workflow, slug)
    if faults := await in_thread(_faults_of, call, workflow):
        return {"status": "not run", "faults": faults}

    def start() -> tuple[Run, str]:
        _count(call.context, "tests", MAX_TESTS)
        run = testing.start_workflow_test(call.context, workflow, inputs or {}, samples or {})
        return run, check_connections(call.context.member, run.of_workflow.version).message

    run, lacking = await in_thread(start)
    return await testing.finish_test(run) | ({"before_a_real_run": lacking} if lacking else {})


@service.tool("Test an Agent’s Draft", read_only=True)
async def test_agent(
    call: Call,
    slug: Slug,
    message: Annotated[str, Field(min_length=1, max_length=MAX_YAML_LENGTH)],
    samples: Samples = None,
) -> Answer:
    """Test an agent's draft on a message without side effects, and get its calls and reply. No
    real tool is called: each gets its sample, or else is skipped."""

    def start() -> Run:
        agent = find_managed(call.context.member, Agent, slug)
        _count(call.context, "tests", MAX_TESTS)
        return testing.start_agent_test(call.context.member, agent, message, samples or {})

    return await testing.finish_test(await in_thread(start))


@service.tool("Read a Failed Run", read_only=True)
def read_failed_run(call: Call, slug: Slug, kind: Kind = "workflow") -> Answer:
    """Find out why a workflow or agent failed, in order to fix it: the error and steps of the
    person's own latest failed run."""
    member = call.context.member
    subject = find_managed(member, TARGETS[kind], slug)
    failed = subject.runs.filter(run_as=member, status=Run.Status.FAILED)
    run = failed.exclude(surface=Surface.TEST).order_by("created_at").last()
    if run is None:
        raise Refused(f"None of your own runs of “{slug}” has failed.")
    version = run.of_workflow.version if kind == "workflow" else run.version
    facts = {"started": run.created_at.isoformat(timespec="seconds"), "version": str(version)}
    # A token for building is no key to what the member's accounts fetched.
    return facts | testing.describe_run(run, with_data=call.context.is_coworker)


def _writer(context: CallContext) -> Writer:
    _count(context, "saves", MAX_SAVES)
    who = "Coworker" if context.is_coworker else f"the token “{context.token_name}”"
    session = f"{context.scope} {context.token_name}"
    return Writer(context.member, f"{who} for {context.member.email}", session)


def _count(context: CallContext, what: str, rate: str) -> None:
    if seconds := check_rate_limit(f"builder-{what}:{context.member.pk}", rate):
        raise Refused(f"There have been too many {what}. Try again in {seconds} seconds.")


def _summary(subject: Target) -> Answer:
    return {
        "slug": subject.slug,
        "name": subject.name,
        "live_version": subject.published.number if subject.published else None,
        "has_unpublished_changes": subject.has_unpublished_changes,
    }


def _describe(call: Call, subject: Target, text: str) -> Answer:
    pinned = [key for key, choice in subject.selection.choices.items() if choice.pin]
    toolsets = usable_toolsets(call.context.member, pinned)
    return _summary(subject) | {
        "description": subject.description,
        "yaml": text,
        "revision": revision_of(subject),
        "pinned_servers": [each.slug for each in toolsets.values()],
        "url": editor_url(subject),
    }


def _faults_of(call: Call, workflow: Workflow) -> list[Answer]:
    written = Written.read(draft_as_yaml(workflow) if workflow.content else "steps: []")
    return describe_faults(written, draft_faults(call.context.member, workflow))
