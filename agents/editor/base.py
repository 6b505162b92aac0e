"""The pages and actions that agents and workflows share: the list, and the editor's frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpResponse, JsonResponse, RawPostDataException
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import retarget, trigger_client_event
from pydantic import TypeAdapter, ValidationError

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of_deleting
from accounts.middleware import enter_organization, open_memberships
from accounts.models import Level, Member
from agents import machine_edits, versions
from agents.editor.drafts import NOT_UNDERSTOOD, clean_text
from agents.editor.review import Review, compare_text
from agents.gallery.copies import chosen_owner
from agents.models.versioned import Versioned
from core.db.fields import storable
from core.errors import Refused
from core.web.links import redirect_page
from core.web.stale_saves import StaleEdit, fingerprint, require_unchanged

CARDS_A_PAGE = 60
VERSIONS_A_PAGE = 25

T = TypeVar("T", bound=Versioned)


@dataclass(frozen=True)
class Tab:
    label: str
    url_name: str  # takes a `slug`
    # Static files that the frame loads, since a tab arrives without a <head>.
    style: str = ""
    script: str = ""


class Editor(ABC, Generic[T]):
    """Its views need Manage, except for the list and New.

    Templates and URL names are under the plural of the model's `kind`. To add a tab, add it to
    `tabs` and route a `tab_view` to it.
    """

    model: type[T]
    tabs: tuple[Tab, ...]
    changes: TypeAdapter[Any]  # what the page's script may send to `save`

    def __init__(self) -> None:
        # Added by the layers above. Each says why a request must see the review again, or "".
        self.objections: list[Callable[[MemberRequest, T], str]] = []

    @abstractmethod
    def apply_change(self, member: Member, subject: T, change: Any) -> dict[str, Any]:
        """Store one of `changes`, and return what the page needs to show the result."""

    @abstractmethod
    def version_context(self, member: Member, version: Any) -> dict[str, Any]: ...

    @abstractmethod
    def review(self, member: Member, subject: T) -> Review:
        """What publishing the draft would change."""

    @abstractmethod
    def make_copy(
        self, request: MemberRequest, original: T, name: str, owner: Member
    ) -> HttpResponse:
        """Duplicate it, and redirect to the copy."""

    def check_publishable(self, member: Member, subject: T) -> None:
        """Raises `Refused` for a fault that the editor words better than `check_draft`."""

    @property
    def plural(self) -> str:
        return f"{self.model.kind}s"

    def urls(self) -> list[URLPattern]:
        dialog = require_http_methods(["GET", "POST"])
        version = "<slug:slug>/versions/<int:number>/"
        return [
            path("", require_GET(self.show_list), name="list"),
            path("new/", dialog(self.create), name="new"),
            path("<slug:slug>/versions/", require_GET(self.versions_tab), name="versions"),
            path(version, require_GET(self.show_version), name="version"),
            path(f"{version}restore/", require_POST(self.restore), name="restore"),
            path("<slug:slug>/save/", require_POST(self.save), name="save"),
            path("<slug:slug>/publish/", dialog(self.publish), name="publish"),
            path("<slug:slug>/machine-edits/", dialog(self.decide_edits), name="machine_edits"),
            path("<slug:slug>/duplicate/", dialog(self.duplicate), name="duplicate"),
            path("<slug:slug>/delete/", dialog(self.delete), name="delete"),
        ]

    def get_managed(self, request: MemberRequest, slug: str) -> T:
        return access(self.model, request.member, Level.MANAGE, slug=slug)

    def render_tab(
        self, request: MemberRequest, subject: T, template: str, context: dict[str, Any]
    ) -> HttpResponse:
        """`template` inside the frame, or alone for htmx, so that Preview or Test stays."""
        frame = {subject.kind: subject, "subject": subject, "state": publish_state(subject)}
        frame |= {"tabs": self.tabs, "tab_template": template}
        frame["is_accepted"] = machine_edits.is_accepted(request.member, subject)
        frame["can_undo"] = machine_edits.can_undo(subject)
        page = template if request.htmx else f"{self.plural}/editor.html"
        response = render(request, page, frame | context)
        add_never_cache_headers(response)
        return response

    def tab_view(
        self, template: str, context: Callable[[MemberRequest, T], dict[str, Any]] | None = None
    ) -> Callable[..., HttpResponse]:
        @require_GET
        def view(request: MemberRequest, slug: str) -> HttpResponse:
            subject = self.get_managed(request, slug)
            shown = context(request, subject) if context else {}
            return self.render_tab(request, subject, template, shown)

        return view

    def show_list(self, request: MemberRequest) -> HttpResponse:
        query = storable(request.GET.get("q", "")).strip()[:100]
        matches = Q(name__icontains=query) | Q(description__icontains=query)
        pages = Paginator(list_runnable(self.model, request.member).filter(matches), CARDS_A_PAGE)
        context = {"page": pages.get_page(request.GET.get("page")), "query": query}
        return render(request, f"{self.plural}/list.html", context | {"kind": self.model.kind})

    def create(self, request: MemberRequest) -> HttpResponse:
        if request.method == "GET":
            return render(request, f"{self.plural}/new.html", {"kind": self.model.kind})
        member, name = request.member, clean_text("name", request.POST.get("name", ""))
        subject = self.model(organization=member.organization, owner=member, name=name)
        return redirect(f"{self.plural}:edit", slug=versions.create_draft(member, subject).slug)

    def save(self, request: MemberRequest, slug: str) -> HttpResponse:
        subject = self.get_managed(request, slug)
        before = fingerprint(_draft_parts(subject))
        try:
            change = self.changes.validate_json(request.body)
        # A multipart body is gone by now: the middleware has read it as a form.
        except (ValidationError, RawPostDataException) as error:
            raise Refused(NOT_UNDERSTOOD) from error
        try:
            shown = self.apply_change(request.member, subject, change)
        except StaleEdit as error:
            return _stale_response(error)
        return JsonResponse({"state": publish_state(subject), "before": before, **shown})

    def publish(self, request: MemberRequest, slug: str) -> HttpResponse:
        """Show the review, or publish what it showed. `from` says which page posts."""
        subject, source = self.get_managed(request, slug), request.POST.get("from")
        if request.method == "GET":
            return self.show_review(request, subject)
        self.check_publishable(request.member, subject)
        is_reviewed = source in ("review", "page")
        try:
            with transaction.atomic():
                versions.lock_draft(subject)
                shown = _reviewed_parts(subject) if is_reviewed else _draft_parts(subject)
                require_unchanged(request.POST, shown)
                needs_review = not is_reviewed and _needs_review(subject, source)
                objection = "" if needs_review else self._objection(request, subject)
                is_held = needs_review or objection
                live = None if is_held else versions.publish_draft(request.member, subject)
        except StaleEdit as error:
            if not is_reviewed:
                return _stale_response(error)
            return self.show_review(request, subject, f"{error} Nothing was published.")
        if live is None:
            return self.show_review(request, subject, objection)
        if source != "page":
            return _published_response(subject, f"{live} is live.")
        messages.success(request, f"{live} is live.")
        return redirect_page(request, f"{self.plural}:edit", subject.slug)

    def _objection(self, request: MemberRequest, subject: T) -> str:
        return " ".join(filter(None, (each(request, subject) for each in self.objections)))

    def show_review(self, request: MemberRequest, subject: T, refusal: str = "") -> HttpResponse:
        review = self.review(request.member, subject)
        # Once it is published, its description is no part of the draft.
        description = "" if subject.published else subject.description
        sections = [compare_text("Description", "", description), *review.sections]
        context = {
            subject.kind: subject,
            "subject": subject,
            "review": review,
            "sections": [each for each in sections if each.lines or each.diff],
            "seen": fingerprint(_reviewed_parts(subject)),
            "publish_url": reverse(f"{self.plural}:publish", args=[subject.slug]),
            "is_page": not request.htmx or request.POST.get("from") == "page",
            "refusal": refusal,
        }
        try:
            self.check_publishable(request.member, subject)
        except Refused as fault:
            context["fault"] = str(fault)
        response = render(request, f"{self.plural}/review.html", context)
        add_never_cache_headers(response)
        response["HX-Reswap"] = "innerHTML show:top"
        return retarget(response, "#dialog")

    def decide_edits(self, request: MemberRequest, slug: str) -> HttpResponse:
        """Accept or undo what a model or a token wrote. An open editor asks here what is new."""
        subject = self.get_managed(request, slug)
        if request.method == "GET":
            revision = subject.machine_edits.get("revision", "")
            response = JsonResponse({"revision": revision, "writers": subject.drafted_by})
            add_never_cache_headers(response)
            return response
        actions = {"accept": machine_edits.accept_edits, "undo": machine_edits.undo_edits}
        if (action := actions.get(request.POST.get("action", ""))) is None:
            raise Refused(NOT_UNDERSTOOD)
        action(request.member, subject, request.POST.get("revision", ""))
        return redirect(f"{self.plural}:edit", slug=subject.slug)

    def versions_tab(self, request: MemberRequest, slug: str) -> HttpResponse:
        subject = self.get_managed(request, slug)
        published = subject.versions.exclude(number=None).order_by("-number")
        pages = Paginator(published.select_related("author__user"), VERSIONS_A_PAGE)
        page = pages.get_page(request.GET.get("page"))
        shown = list(page)
        earlier = shown and [*shown[1:], published.filter(number__lt=shown[-1].number).first()]
        rows = list(zip(shown, map(versions.describe_changes, earlier, shown), strict=True))
        context = {"page": page, "rows": rows}
        return self.render_tab(request, subject, "agents/editor/versions.html", context)

    def show_version(self, request: MemberRequest, slug: str, number: int) -> HttpResponse:
        version = get_object_or_404(self.get_managed(request, slug).versions, number=number)
        context = {"version": version, **self.version_context(request.member, version)}
        return render(request, f"{self.plural}/version.html", context)

    def restore(self, request: MemberRequest, slug: str, number: int) -> HttpResponse:
        subject = self.get_managed(request, slug)
        earlier = get_object_or_404(subject.versions, number=number)
        try:
            with transaction.atomic():
                versions.lock_draft(subject)
                require_unchanged(request.POST, _draft_parts(subject))
                live = versions.restore_version(request.member, subject, earlier)
        except StaleEdit as error:
            return _stale_response(error)
        return _published_response(subject, f"{earlier} was restored. {live} is live.")

    def duplicate(self, request: MemberRequest, slug: str) -> HttpResponse:
        original = self.get_managed(request, slug)
        if request.method == "GET":
            context = {"original": original, "owners": open_memberships(request)}
            return render(request, f"{self.plural}/duplicate.html", context)
        name, owner = clean_text("name", request.POST.get("name", "")), chosen_owner(request)
        response = self.make_copy(request, original, name, owner)
        enter_organization(request, owner.organization_id)
        return response

    def delete(self, request: MemberRequest, slug: str) -> HttpResponse:
        subject = self.get_managed(request, slug)
        if request.method == "GET":
            context = {"subject": subject, "breakages": impact_of_deleting(request.member, subject)}
            return render(request, f"{self.plural}/delete.html", context)
        versions.delete_with_versions(request.member, subject)
        messages.success(request, f"“{subject}” was deleted.")
        return redirect_page(request, f"{self.plural}:list")


def list_runnable(model: type[T], member: Member) -> QuerySet[Any]:
    """Those that `member` may Run, each with `is_managed`."""
    managed = model.objects.restrict(member, Level.MANAGE).filter(pk=OuterRef("pk"))
    runnable = model.objects.restrict(member).select_related("owner__user", "published")
    return runnable.annotate(is_managed=Exists(managed))


def publish_state(subject: Versioned) -> dict[str, Any]:
    """What the editor's heading shows, with a fingerprint of the draft for Publish to send."""
    if subject.published is None:
        label = "Not published"
    elif subject.has_unpublished_changes:
        label = "Unpublished changes"
    else:
        label = f"Version {subject.published.number} is live"
    return {
        "name": subject.name,
        "label": label,
        "unpublished": subject.has_unpublished_changes,
        "seen": fingerprint(_draft_parts(subject)),
    }


def _draft_parts(subject: Versioned) -> dict[str, Any]:
    names = {
        "model_id": "model",
        "output_schema": "output schema",
        "content": "steps",
        "bindings": "tools",
    }
    return {names.get(name, name): value for name, value in subject.definition().items()}


def _reviewed_parts(subject: Versioned) -> dict[str, Any]:
    texts = {} if subject.published else {"name": subject.name, "description": subject.description}
    return _draft_parts(subject) | texts | {"live version": subject.published_id}


def _needs_review(subject: Versioned, source: str | None) -> bool:
    """A first version that people typed needs none, unless it has tests to pass."""
    has_news = source == "editor" and (subject.published is not None or subject.has_tests)
    return subject.has_unpublished_changes and (has_news or bool(subject.drafted_by))


def _published_response(subject: Versioned, text: str) -> HttpResponse:
    response = HttpResponse(status=204)
    trigger_client_event(response, "toast", {"text": text, "kind": "success"})
    return trigger_client_event(response, "draft-published", publish_state(subject))


def _stale_response(error: StaleEdit) -> HttpResponse:
    return HttpResponse(str(error), status=412, content_type="text/plain; charset=utf-8")
