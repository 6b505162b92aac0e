import pkgutil
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from django.db.models import QuerySet

from accounts.models import Member, Organization
from connections.models.server import LATER_SLUGS
from core.db.prepared import prepared
from tools.catalog import Provider, Tool, Toolset
from tools.embedded import services as service_modules
from tools.models import EmbeddedToolSetting, ServerTool

if TYPE_CHECKING:
    from tools.embedded.service import Service

# Higher packages add the names of their modules that have a `service`.
OTHER_SERVICE_MODULES: list[str] = []


@cache
def services() -> dict[str, "Service"]:
    """By slug. They are loaded on first use, which keeps them out of start-up."""
    modules = pkgutil.iter_modules(service_modules.__path__, f"{service_modules.__name__}.")
    names = [*(module.name for module in modules), *OTHER_SERVICE_MODULES]
    found = [import_module(name).service for name in names]
    return {service.slug: service for service in found}


def embedded_tools() -> dict[str, Tool]:
    """Every embedded tool by its public name, whatever any organization has set."""
    return {tool.name: tool for each in services().values() for tool in each.tools.values()}


def embedded_tool_settings(organization: Organization) -> QuerySet[EmbeddedToolSetting]:
    """A row for each embedded tool, made with the defaults where there is none yet."""
    rows = EmbeddedToolSetting.objects.filter(organization=organization, name__in=embedded_tools())
    missing = embedded_tools().keys() - set(rows.values_list("name", flat=True))
    EmbeddedToolSetting.objects.bulk_create(
        [EmbeddedToolSetting(organization=organization, name=name) for name in sorted(missing)],
        ignore_conflicts=True,
    )
    return rows


class EmbeddedTools(Provider):
    kind = "service"

    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        if not _active_member(member):
            return []
        settings, taken = _settings(member), _taken_names(member)
        toolsets = []
        for service in services().values():
            if ids is None or service.locked or service.slug in ids:
                free = (tool for tool in service.tools.values() if tool.name not in taken)
                set_up = (_apply_setting(settings, tool) for tool in free)
                if tools := tuple(filter(None, set_up)):
                    toolsets.append(
                        Toolset(service.key, service.slug, service.name, service.description, tools)
                    )
        return toolsets

    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None:
        service = services().get(prefix)
        tool = service.tools.get(own_name) if service else None
        if tool is None or not _active_member(member):
            return None
        if prefix in LATER_SLUGS and tool.name in _taken_names(member):
            return None
        return _apply_setting(_settings(member), tool)


def _taken_names(member: Member) -> set[str]:
    """Those of servers that had a service's slug first, so that no tool answers in their place."""
    return set(map(str, _tools_at_later_slugs(member)))


@prepared
def _tools_at_later_slugs(member: Member) -> QuerySet[ServerTool]:
    ours = ServerTool.objects.filter(server__organization=member.organization_id, listed=True)
    return ours.filter(server__slug__in=sorted(LATER_SLUGS)).select_related("server").order_by()


@prepared
def _active_member(member: Member) -> QuerySet[Member]:
    return Member.identities.active().filter(pk=member.pk).only("pk")


@prepared
def _settings(member: Member) -> QuerySet[EmbeddedToolSetting]:
    return EmbeddedToolSetting.objects.filter(organization=member.organization_id)


def _apply_setting(settings: list[EmbeddedToolSetting], tool: Tool) -> Tool | None:
    """The tool with its setting, or None if it is switched off."""
    setting = next((row for row in settings if row.name == tool.name), None)
    return replace(tool, setting=setting) if setting is None or setting.enabled else None
