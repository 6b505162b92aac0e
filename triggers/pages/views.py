from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest, access
from accounts.models import Level, Member
from core.errors import Refused
from core.web.links import redirect_page
from runs.models import Run
from triggers.callers.keys import rotate_key
from triggers.delivery.recipients import missing_setup, way_label
from triggers.firing.inputs import inputs_of
from triggers.firing.start import fire_by_hand
from triggers.kinds import kind_of
from triggers.lifecycle import actions
from triggers.lifecycle.state import dismiss_notice, stop_if_access_lost
from triggers.models import Firing, Trigger
from triggers.review.accepted_versions import accept_own_versions
from triggers.review.consent import ReviewForm
from triggers.review.dependencies import accepted_dependencies
from triggers.review.key_permissions import key_permissions
from workflows.definition import Definition
from workflows.file_inputs import InputsForm

PAGE_SIZE = 50
HISTORY_PAGE_SIZE = 20


def trigger_list(request: MemberRequest) -> HttpResponse:
    page = Paginator(listed_triggers(request.member), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "triggers/list.html", {"page": page})


@never_cache
def page(request: MemberRequest, slug: str) -> HttpResponse:
    """Show a trigger. Its creator posts their review here, and the response holds the first key."""
    trigger = access(Trigger, request.member, slug=slug)
    stop_if_access_lost(trigger)
    accept_own_versions(trigger)
    is_creator = trigger.owner_id == request.member.pk
    review = ReviewForm(trigger, request.POST or None) if is_creator else None
    new_key = ""
    if request.method == "POST" and review is None:
        raise Refused(f"Only {trigger.creator.email} can do this, since it runs as them.")
    if review and review.is_valid() and _accept_review(request, trigger, review):
        if trigger.key_hash or not kind_of(trigger).has_key:
            return redirect("triggers:page", slug)
        new_key, review = rotate_key(request.member, trigger), ReviewForm(trigger)
    can_manage = trigger.allows(request.member, Level.MANAGE)
    context = {
        "trigger": trigger,
        "kind": kind_of(trigger),
        "is_creator": is_creator,
        "can_manage": can_manage,
        "may_edit_target": trigger.target.allows(request.member, Level.MANAGE),
        "recipients": [
            (way_label(way), named, missing_setup(trigger, way))
            for way, named in trigger.deliver_to.items()
        ],
        "review": review,
        "is_reviewing": review and (review.is_bound or review.is_due() or "review" in request.GET),
        **(_new_key_context(trigger, new_key) if new_key else {}),
        **_history_context(request, trigger),
        **(_permissions_context(trigger) if can_manage else {}),
    }
    panel = kind_of(trigger).panel_context(trigger, request.member)
    return render(request, "triggers/page.html", panel | context)


def _accept_review(request: MemberRequest, trigger: Trigger, review: ReviewForm) -> bool:
    action = actions.switch_on if trigger.awaits_creator else actions.accept_published
    try:
        action(request.member, trigger, **review.accepted_arguments())
    except Refused as refusal:
        review.add_error(None, str(refusal))
        trigger.refresh_from_db()
        return False
    return True


def _new_key_context(trigger: Trigger, new_key: str) -> dict[str, Any]:
    return {"new_key": new_key, "key_examples": kind_of(trigger).key_examples(trigger)}


def _permissions_context(trigger: Trigger) -> dict[str, Any]:
    dependencies = accepted_dependencies(trigger)
    return {
        "dependencies": dependencies,
        "key_permissions": key_permissions(trigger, dependencies, trigger.picks),
    }


def history(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, slug=slug)
    context = {"trigger": trigger, **_history_context(request, trigger)}
    return render(request, "triggers/history.html", context)


def _history_context(request: MemberRequest, trigger: Trigger) -> dict[str, Any]:
    firings = trigger.firings.select_related("run").defer("run__input", "run__output")
    firings = firings.prefetch_related("run__deliveries")
    lines = Paginator(firings, HISTORY_PAGE_SIZE).get_page(request.GET.get("page"))
    return {
        "firings": lines,
        "is_live": any(_is_under_way(each.run) for each in lines if each.run),
    }


def _is_under_way(run: Run) -> bool:
    return not run.is_finished or any(e.due_at and not e.tries for e in run.deliveries.all())


def fire(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, slug=slug)
    declared, samples = inputs_of(trigger), kind_of(trigger).sample_inputs(trigger)
    # Only what callers supply has passed the unsafe-input check.
    supplied = kind_of(trigger).caller_inputs(trigger, list(declared))
    asked = Definition(
        inputs={name: declared[name] for name in declared if name in supplied}, steps=[]
    )
    data = request.POST if request.method == "POST" else None
    form = InputsForm(asked, data, files=request.FILES, initial=samples)
    if form.is_valid():
        fixed = {
            name: samples[name] for name in declared if name in samples and name not in supplied
        }
        try:
            fire_by_hand(request.member, trigger, fixed | form.values, form.uploads)
        except Refused as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, "Fired. The run is in the history below.")
            # Not a reload, since the page may be the response to a POST.
            return redirect_page(request, "triggers:page", slug)
    return render(request, "triggers/fire.html", {"trigger": trigger, "form": form})


@never_cache
def key(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, Level.MANAGE, slug=slug)
    if not kind_of(trigger).has_key:
        raise Http404
    if not trigger.versions:
        raise Refused("It gets a key when its creator switches it on.")
    if request.method == "POST":
        context = _new_key_context(trigger, rotate_key(request.member, trigger))
    else:
        context = _permissions_context(trigger)
    return render(request, "triggers/key.html", {"trigger": trigger, **context})


@require_POST
def pause(request: MemberRequest, slug: str) -> HttpResponse:
    actions.pause(request.member, access(Trigger, request.member, Level.MANAGE, slug=slug))
    return redirect("triggers:page", slug)


@require_POST
def resume(request: MemberRequest, slug: str) -> HttpResponse:
    actions.resume(request.member, access(Trigger, request.member, Level.MANAGE, slug=slug))
    return redirect("triggers:page", slug)


@require_POST
def dismiss(request: MemberRequest, slug: str) -> HttpResponse:
    dismiss_notice(access(Trigger, request.member, slug=slug, owner=request.member))
    return redirect("triggers:page", slug)


def listed_triggers(member: Member) -> QuerySet[Trigger]:
    """Those that `member` may Run, each with `last_fired`."""
    latest = Firing.objects.filter(trigger=OuterRef("pk")).exclude(run=None)
    triggers = Trigger.objects.restrict(member).select_related("owner__user", "agent", "workflow")
    return triggers.annotate(last_fired=Subquery(latest.values("created_at")[:1]))
