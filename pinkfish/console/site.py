"""The admin site: who gets in, which routes exist, and the navigation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, include, path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from unfold.sites import UnfoldAdminSite

from accounts.access import MemberRequest
from core.errors import Refused

View = Callable[..., HttpResponse]
SECTIONS = ["", "People", "Building blocks", "Oversight"]


@dataclass(frozen=True)
class NavigationEntry:
    """Within a section, a lower position comes first."""

    section: str
    position: int
    label: str
    icon: str


class ConsoleSite(UnfoldAdminSite):
    def __init__(self, name: str = "admin") -> None:
        super().__init__(name)
        self.disable_action("delete_selected")
        self.pages: list[URLPattern] = []
        self.entries: dict[str, NavigationEntry] = {}

    def page(
        self, route: str, name: str, entry: NavigationEntry | None = None
    ) -> Callable[[View], View]:
        """Add a view that belongs to no one model."""

        def add(view: View) -> View:
            self.pages.append(path(route, self.admin_view(view), name=name))
            if entry:
                self.entries[name] = entry
            return view

        return add

    def get_urls(self) -> list[URLPattern | URLResolver]:
        # Not Django's list, whose sign-in, autocomplete, search and shortcuts know no organization.
        return self.pages + [
            path(f"{each.route}/", include(each.urls)) for each in self._registry.values()
        ]

    def has_permission(self, request: MemberRequest) -> bool:
        return bool(request.member) and request.member.is_admin

    def admin_view(self, view: View, cacheable: bool = False) -> View:
        @never_cache
        @wraps(view)
        def for_admins(request: MemberRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            if not self.has_permission(request):
                raise PermissionDenied
            if "%00" in request.GET.urlencode():
                raise BadRequest("PostgreSQL cannot look for a NUL.")
            try:
                return view(request, *args, **kwargs)
            except Refused as refusal:
                messages.error(request, str(refusal))
                page = request.headers.get("Referer", "")
                is_ours = url_has_allowed_host_and_scheme(page, request.get_host())
                return redirect(page if is_ours and request.method == "POST" else "admin:index")

        return for_admins

    def get_app_list(self, request: MemberRequest, app_label: str | None = None) -> list[Any]:
        return []

    def each_context(self, request: MemberRequest) -> dict[str, Any]:
        return super().each_context(request) | {"navigation": self._navigation(request.path)}

    def render(self, request: MemberRequest, template: str, **context: Any) -> TemplateResponse:
        return TemplateResponse(request, template, self.each_context(request) | context)

    def _navigation(self, here: str) -> list[dict[str, Any]]:
        entries = self.entries | {
            each.url_name("changelist"): each.navigation for each in self._registry.values()
        }
        urls = {reverse(f"admin:{name}"): entry for name, entry in entries.items()}
        current = max((url for url in urls if here.startswith(url)), key=len, default=None)
        ordered = sorted(urls, key=lambda at: (SECTIONS.index(urls[at].section), urls[at].position))
        return [{"url": url, "is_current": url == current, **vars(urls[url])} for url in ordered]
