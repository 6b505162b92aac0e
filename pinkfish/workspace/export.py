"""Writing an organization as a workspace file, without its secrets."""

import yaml

from accounts.models import Organization
from pinkfish.workspace.document import Workspace
from pinkfish.workspace.entries import Scene


def export_workspace(organization: Organization) -> str:
    scene = Scene(organization)
    sections = {
        section: [
            entry.model_dump(exclude_defaults=True, by_alias=True) for entry in kind.export(scene)
        ]
        for section, kind in Workspace.sections().items()
    }
    domains = list(organization.allowed_domains.values_list("name", flat=True))
    allowed = {"allowed_domains": domains} if domains else {}
    content = {
        "organization": {"slug": organization.slug, "name": organization.name, **allowed},
        **{section: entries for section, entries in sections.items() if entries},
    }
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=100)
