"""A workspace file as a whole: its sections in the order of applying, parsing, and export."""

from collections.abc import Iterator
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from accounts.models import Organization
from core.yaml_files import YamlError
from pinkfish.workspace.entries import Entry, Spec, WorkspaceContext
from pinkfish.workspace.sections.agents import AgentEntry
from pinkfish.workspace.sections.coworker import CoworkerSpec
from pinkfish.workspace.sections.language_models import ModelEntry
from pinkfish.workspace.sections.people import MemberEntry, TeamEntry
from pinkfish.workspace.sections.resources import ResourceEntry
from pinkfish.workspace.sections.servers import ConnectionEntry, ServerEntry
from pinkfish.workspace.sections.skills import SkillEntry
from pinkfish.workspace.sections.tool_sets import ToolSetEntry
from pinkfish.workspace.sections.triggers import IdentityProviderEntry, TriggerEntry
from pinkfish.workspace.sections.workflows import WorkflowEntry

ERROR_MESSAGES = {
    "extra_forbidden": "This key is not known here.",
    "missing": "This key is missing.",
    "model_type": "Expected keys and values.",
    "string_type": "Expected text. Put quotes around yes, no, on and off.",
    "string_too_short": "This cannot be empty.",
    "list_type": "Expected a list, such as [one, two].",
    "dict_type": "Expected keys and values.",
}


class OrganizationSpec(Spec):
    slug: str
    name: str = ""
    # Left as an admin set them, unless the file has them.
    allowed_domains: list[str] | None = None
    coworker: CoworkerSpec | None = None
    require_single_sign_on: bool | None = None


class Workspace(Spec):
    organization: OrganizationSpec
    members: list[MemberEntry] = []
    teams: list[TeamEntry] = []
    models: list[ModelEntry] = []
    servers: list[ServerEntry] = []
    connections: list[ConnectionEntry] = []
    agents: list[AgentEntry] = []
    workflows: list[WorkflowEntry] = []
    resources: list[ResourceEntry] = []
    skills: list[SkillEntry] = []
    toolsets: list[ToolSetEntry] = []
    identity_providers: list[IdentityProviderEntry] = []
    # Last, since a trigger accepts what the other sections have published.
    triggers: list[TriggerEntry] = []

    @classmethod
    def sections(cls) -> dict[str, type[Entry]]:
        items = {name: get_args(field.annotation) for name, field in cls.model_fields.items()}
        return {name: kinds[0] for name, kinds in items.items() if kinds}

    def entries(self) -> Iterator[tuple[str, int, Entry]]:
        for section in self.sections():
            for index, entry in enumerate(getattr(self, section)):
                yield section, index, entry


def parse_workspace(content: Any) -> Workspace:
    """Raises `YamlError` for the first unknown, missing or repeated thing."""
    try:
        workspace = Workspace.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one; the spelling is what to show.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        message = ERROR_MESSAGES.get(
            first["type"], first["msg"].removeprefix("Value error, ") + "."
        )
        raise YamlError(message, *first["loc"]) from None
    seen = set()
    for section, index, entry in workspace.entries():
        if (section, entry.identity) in seen:
            raise YamlError(f"“{entry.identity}” is written twice.", section, index)
        seen.add((section, entry.identity))
    return workspace


def export_workspace(organization: Organization) -> str:
    """The organization as YAML, without its secrets."""
    context = WorkspaceContext(organization)
    sections = {
        section: [
            entry.model_dump(exclude_defaults=True, by_alias=True) for entry in kind.export(context)
        ]
        for section, kind in Workspace.sections().items()
    }
    domains = list(organization.allowed_domains.values_list("name", flat=True))
    allowed: dict[str, Any] = {"allowed_domains": domains} if domains else {}
    allowed |= {"require_single_sign_on": True} if organization.requires_single_sign_on else {}
    allowed |= CoworkerSpec.export(context)
    content = {
        "organization": {"slug": organization.slug, "name": organization.name, **allowed},
        **{section: entries for section, entries in sections.items() if entries},
    }
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=100)
