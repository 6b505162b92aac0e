"""Storing a model's YAML as a draft. Nothing that is live changes."""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from accounts.models import Level, Member
from agents.machine_edits import Writer, how_to_save_again, replacing_draft, revision_of
from agents.models import Agent
from agents.models.versioned import Versioned
from agents.versions import create_draft
from core.errors import Refused
from core.web.links import public_url
from core.yaml_files import YamlError
from workflows.builder.documents import Written, read_agent_definition
from workflows.builder.guide import GUIDES
from workflows.definition import BadDefinition, Fault, parse_definition
from workflows.editor.drafts import store_definition
from workflows.editor.report import MAX_FAULTS_SHOWN, draft_faults
from workflows.models import Workflow
from workflows.versions import bind_tools

# Of one member, and of each kind.
MAX_UNPUBLISHED_DRAFTS = 50

T = TypeVar("T", bound=Versioned)
Answer = dict[str, Any]


def find_managed(member: Member, model: type[T], slug: str) -> T:
    if found := model.objects.restrict(member, Level.MANAGE).filter(slug=slug).first():
        return found
    raise Refused(f"You manage no {model.kind} “{slug}”. builder_list_drafts lists those you do.")


def editor_url(subject: Versioned) -> str:
    return public_url(f"{subject.kind}s:edit", subject.slug)


def save_draft(
    writer: Writer, model: type[Agent | Workflow], slug: str, text: str, revision: str | None
) -> Answer:
    """Replace or create the draft, unless a fault keeps it from being stored. Raises `Refused`."""
    member = writer.member
    stored = model.objects.restrict(member, Level.MANAGE).filter(slug=slug).first()
    subject = stored or _new_draft(member, model, slug, revision)
    url = editor_url(stored) if stored else public_url(f"{model.kind}s:list")
    # A model that has not read the guide can then mend its YAML in one turn.
    rest = {"url": url, "guide": GUIDES[model.kind]}
    try:
        written = Written.read(text)
    except YamlError as error:
        fault = {"line": error.line, "place": "", "field": "", "message": str(error)}
        return {"saved": False, "faults": [fault], **rest}
    try:
        if isinstance(subject, Workflow):
            faults = _save_workflow(writer, subject, written, text, revision)
        else:
            faults = _save_agent(writer, subject, written, revision)
    except BadDefinition as error:
        return {"saved": False, "faults": describe_faults(written, error.faults), **rest}
    except IntegrityError:
        raise Refused(f"“{slug}” was created just now. {how_to_save_again(subject)}") from None
    return {
        "saved": True,
        "faults": describe_faults(written, faults),
        "url": editor_url(subject),
        "name": subject.name,
        "slug": subject.slug,
        "revision": revision_of(subject),
    }


def describe_faults(written: Written, faults: Iterable[Fault]) -> list[Answer]:
    return [written.describe(fault) for fault in list(faults)[:MAX_FAULTS_SHOWN]]


def _new_draft(
    member: Member, model: type[Agent | Workflow], slug: str, revision: str | None
) -> Agent | Workflow:
    name = slug.replace("-", " ").capitalize()
    draft = model(organization=member.organization, owner=member, slug=slug, name=name)
    try:
        model._meta.get_field("slug").run_validators(slug)
        draft.clean()
    except ValidationError as error:
        raise Refused(f"slug: {error.messages[0]}") from None
    if model.objects.filter(organization=member.organization_id, slug=slug).exists():
        raise Refused(
            f"The slug “{slug}” is not available to you, so nothing was saved. Call "
            f"builder_save_{model.kind} again with another slug and no revision. To change this "
            f"{model.kind} instead, the person must first get Manage on it from its owner."
        )
    if revision:
        raise Refused(
            f"There is no {model.kind} “{slug}” any more, so nothing was saved. To create it, call "
            f"builder_save_{model.kind} again with no revision."
        )
    written = model.objects.filter(owner=member, published=None).exclude(machine_edits={})
    if written.count() >= MAX_UNPUBLISHED_DRAFTS:
        raise Refused(
            f"There are {MAX_UNPUBLISHED_DRAFTS} drafted {model.kind}s that nobody has published. "
            "Change one of them, or ask the person to publish or delete some."
        )
    return draft


def _save_workflow(
    writer: Writer, workflow: Workflow, written: Written, text: str, revision: str | None
) -> list[Fault]:
    definition = parse_definition(written.definition)
    found = bind_tools(writer.member, definition, {})
    # The YAML tab shows it with its comments, if it has only keys that the tab knows.
    typed = text if written.definition == written.document.content else None
    with transaction.atomic():
        _create_if_new(writer, workflow, written)
        with replacing_draft(writer, workflow, revision):
            _store(workflow, written.texts_for(workflow))
            if definition != workflow.parsed or not found.items() <= workflow.bindings.items():
                store_definition(workflow, definition, found, typed)
    return draft_faults(writer.member, workflow)


def _save_agent(
    writer: Writer, agent: Agent, written: Written, revision: str | None
) -> list[Fault]:
    # Read ahead of the lock, since on SQLite every other writer waits for that.
    seen = revision_of(agent)
    definition = read_agent_definition(writer.member, agent, written.definition)
    with transaction.atomic():
        is_new = _create_if_new(writer, agent, written)
        with replacing_draft(writer, agent, revision):
            if not is_new and revision_of(agent) != seen:
                raise Refused(f"The draft was changed just now. {how_to_save_again(agent)}")
            _store(agent, definition | written.texts_for(agent))
    return []


def _create_if_new(writer: Writer, subject: Versioned, written: Written) -> bool:
    if is_new := subject._state.adding:
        subject.name = written.texts_for(subject).get("name", subject.name)
        subject.machine_edits = {"writers": [writer.label]}
        create_draft(writer.member, subject)
    return is_new


def _store(subject: Versioned, values: dict[str, Any]) -> None:
    for name, value in values.items():
        setattr(subject, name, value)
    subject.save(update_fields=list(values))
