"""The admin site, the base of its admin classes, and their buttons, columns and forms."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from operator import attrgetter
from typing import Any, ClassVar, cast

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, include, path, reverse
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.safestring import SafeString
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from unfold.admin import ModelAdmin
from unfold.sites import UnfoldAdminSite

from accounts.access import MemberRequest
from accounts.change_impact import Breakage
from accounts.models import Member
from core.errors import Refused
from core.web.rendering import local_time
from core.web.stale_saves import SEEN_FIELD, guard_edit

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


site = cast(ConsoleSite, admin.site)

PLAIN_LOOKUPS = ("", "__exact", "__isnull", "__gte", "__lt", "__year", "__month", "__day")

# A title, an explanation, and what will stop working.
Effect = tuple[str, str, list[Breakage]]


@dataclass(frozen=True)
class Button:
    label: str
    url: str
    posts: bool = False
    style: str = ""


def badge(text: str, style: str = "") -> SafeString:
    return format_html('<span class="badge {}">{}</span>', style, text)


def two_lines(first: object, second: object) -> SafeString:
    return format_html('<span class="two-lines">{}<small>{}</small></span>', first, second)


def column(label: str, path: str, *, empty: str = "–", sortable: bool = True) -> Any:
    """A list column or read-only field that shows the value at a lookup `path`, as `a__b`."""
    read = attrgetter(path.replace("__", "."))

    @admin.display(description=label, ordering=path if sortable else None)
    def show(_admin: ModelAdmin, obj: Model) -> Any:
        value = read(obj)
        if isinstance(value, datetime):
            return local_time(value)
        return empty if value in (None, "") else str(value)

    return show


def admin_url(target: Model, view: str = "change") -> str:
    names = target._meta
    return reverse(f"admin:{names.app_label}_{names.model_name}_{view}", args=[target.pk])


def confirmation_page(
    request: MemberRequest, title: str, explanation: str, verb: str, back: str, **context: Any
) -> HttpResponse:
    """A page that asks first, and posts to its own address. `context` may have `breakages`, a
    `form`, and `hidden`, a list of (name, value)."""
    context |= {"title": title, "explanation": explanation, "verb": verb, "back": back}
    return site.render(request, "console/confirm.html", **context)


class FixedChoiceFilter(admin.SimpleListFilter):
    """A filter with fixed options: value -> (label, condition)."""

    options: ClassVar[dict[str, tuple[str, Q]]]

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, label) for value, (label, _) in self.options.items()]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := self.value()):
            return queryset
        return queryset.filter(self.options[value][1]) if value in self.options else queryset.none()


class ConsoleForm(forms.ModelForm):
    actor: Member
    refusal = ""

    def clean(self) -> dict[str, Any] | None:
        if self.refusal:
            raise forms.ValidationError(self.refusal)
        return super().clean()


class MembersField(forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple(attrs={"class": "people"})

    def __init__(self, **options: Any) -> None:
        super().__init__(Member.objects.none(), required=False, **options)

    def offer(self, actor: Member, chosen: Sequence[Member] = ()) -> None:
        members = actor.organization.members.by_email()
        self.queryset = members.active() | members.filter(pk__in=[each.pk for each in chosen])
        self.initial = list(chosen)

    def label_from_instance(self, obj: Any) -> str:
        return member_label(obj)


def member_label(member: Member) -> str:
    label = f"{member.user.name} ({member.email})" if member.user.name else member.email
    return label if member.is_active else f"{label}, deactivated"


class ConsoleAdmin(ModelAdmin):
    """Read-only until `may` says more; then `save_model` and `delete_action` make the change."""

    route: ClassVar[str]
    navigation: ClassVar[NavigationEntry]
    intro: ClassVar[str]
    # What an empty list tells the admin to do next.
    when_empty: ClassVar[str] = ""
    add_label: ClassVar[str] = ""
    organization_path: ClassVar[str] = "organization"
    # Of "add", "change" and "delete".
    may: ClassVar[tuple[str, ...]] = ()
    # Methods (request, object) that answer at <id>/<name>/. The second kind takes only POST.
    object_pages: ClassVar[tuple[str, ...]] = ()
    object_posts: ClassVar[tuple[str, ...]] = ()
    # Parameters that links may put on the list, beside those of its filters.
    link_lookups: ClassVar[tuple[str, ...]] = ()
    # The named action that deletes an object and writes the audit row, and what to say first.
    delete_action: Callable[[Member, Any], object]
    delete_warning = "This cannot be undone."

    form = ConsoleForm
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    compressed_fields = False
    empty_value_display = "–"

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        own = {self.organization_path: request.member.organization_id}
        return super().get_queryset(request).filter(**own)

    def get_object(self, request: MemberRequest, object_id: str, from_field: Any = None) -> Any:
        if found := super().get_object(request, object_id):
            return found
        raise Http404

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Django would allow any lookup on any column, by which a hidden one can be guessed."""
        names = [getattr(each, "parameter_name", each) for each in self.list_filter]
        allowed = {f"{name}{suffix}" for name in names for suffix in PLAIN_LOOKUPS}
        return lookup in allowed or lookup in self.link_lookups

    def to_field_allowed(self, request: MemberRequest, to_field: str) -> bool:
        return False

    def has_view_permission(self, request: MemberRequest, obj: Any = None) -> bool:
        return site.has_permission(request)

    def has_add_permission(self, request: MemberRequest) -> bool:
        return "add" in self.may and site.has_permission(request)

    def has_change_permission(self, request: MemberRequest, obj: Any = None) -> bool:
        return "change" in self.may and site.has_permission(request)

    def has_delete_permission(self, request: MemberRequest, obj: Any = None) -> bool:
        return "delete" in self.may and site.has_permission(request)

    def url_name(self, view: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{view}"

    @property
    def list_url(self) -> str:
        return reverse(f"admin:{self.url_name('changelist')}")

    def get_urls(self) -> list[URLPattern]:
        views: dict[str, tuple[str, Any]] = {"changelist": ("", self.changelist_view)}
        views["change"] = ("<str:object_id>/change/", self.change_view)
        if "add" in self.may:
            views["add"] = ("add/", self.add_view)
        pages = (*self.object_pages, "delete") if "delete" in self.may else self.object_pages
        for name in (*pages, *self.object_posts):
            view = self._with_object(getattr(self, name))
            route = f"<str:object_id>/{name.replace('_', '-')}/"
            views[name] = (route, view if name in pages else require_POST(view))
        return [
            path(route, site.admin_view(view), name=self.url_name(name))
            for name, (route, view) in views.items()
        ]

    def _with_object(self, method: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        def view(request: MemberRequest, object_id: str) -> HttpResponse:
            return method(request, self.get_object(request, object_id))

        return view

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        return []

    def list_buttons(self, request: MemberRequest) -> list[Button]:
        if "add" not in self.may:
            return []
        label = self.add_label or f"Add {self.opts.verbose_name}"
        return [Button(label, reverse(f"admin:{self.url_name('add')}"), style="primary")]

    def changelist_view(self, request: MemberRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": self.navigation.label, "buttons": self.list_buttons(request)}
        return super().changelist_view(request, context | (extra_context or {}))

    def render_change_form(
        self, request: MemberRequest, context: dict[str, Any], obj: Any = None, **options: Any
    ) -> HttpResponse:
        # A form with errors has written them into `obj`.
        stored = obj and self.get_object(request, str(obj.pk))
        context |= {
            "title": str(stored) if stored else self.list_buttons(request)[0].label,
            "buttons": self.buttons(request, stored) if stored else [],
            "model_admin": self,
        }
        return super().render_change_form(request, context, obj=obj, **options)

    def get_form(self, request: MemberRequest, obj: Any = None, **options: Any) -> Any:
        # Django makes a new class for each call.
        form = super().get_form(request, obj, **options)
        form.actor, form.refusal = request.member, getattr(request, "refusal", "")
        if obj is None or not self.has_change_permission(request):
            return form

        class GuardedForm(form):  # type: ignore[misc, valid-type]
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs)
                guard_edit(self)

        return GuardedForm

    def change_view(self, request: Any, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST" and "confirmed" not in request.POST and "change" in self.may:
            stored = self.get_object(request, object_id)
            form = self.get_form(request, stored, change=True)(request.POST, instance=copy(stored))
            if form.is_valid() and (effect := self.effect_of_saving(request.member, stored, form)):
                names = [*form.fields, SEEN_FIELD]
                typed = [(name, each) for name in names for each in request.POST.getlist(name)]
                title, explanation, breakages = effect
                return confirmation_page(
                    request,
                    title,
                    explanation,
                    "Save anyway",
                    admin_url(stored),
                    breakages=breakages,
                    hidden=[*typed, ("confirmed", "yes")],
                )
        return super().change_view(request, object_id, *args, **kwargs)

    def effect_of_saving(self, actor: Member, stored: Any, form: Any) -> Effect | None:
        """What to confirm before the valid `form` is saved, if anything."""
        return None

    def changeform_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except Refused as refusal:
            # Once more as an invalid form, so that what was typed stays.
            request.refusal = str(refusal)
            return super().changeform_view(request, *args, **kwargs)

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        raise NotImplementedError("Call the named action, which writes the audit row.")

    def save_related(self, request: MemberRequest, form: Any, *args: Any) -> None:
        """`save_model` has done it all."""

    def response_add(self, request: MemberRequest, obj: Any, *args: Any) -> HttpResponse:
        messages.success(request, f"Added “{obj}”.")
        return self.response_post_save_add(request, obj)

    def response_change(self, request: MemberRequest, obj: Any) -> HttpResponse:
        messages.success(request, f"Saved “{obj}”.")
        return self.response_post_save_change(request, obj)

    def log_addition(self, *args: Any) -> None:
        """The audit log takes the place of Django's, which knows no organization."""

    log_change = log_addition

    def delete(self, request: MemberRequest, obj: Any) -> HttpResponse:
        if request.method == "POST":
            self.delete_action(request.member, obj)
            messages.success(request, f"Deleted “{obj}”.")
            return redirect(self.list_url)
        explanation, breakages = self.effect_of_deleting(request.member, obj)
        title, back = f"Delete “{obj}”?", admin_url(obj)
        return confirmation_page(request, title, explanation, "Delete", back, breakages=breakages)

    def effect_of_deleting(self, actor: Member, obj: Any) -> tuple[str, list[Breakage] | None]:
        return self.delete_warning, None
