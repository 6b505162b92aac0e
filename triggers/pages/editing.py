from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import MemberRequest, access
from accounts.mail import can_send_mail
from accounts.models import Level, Member
from agents.editor.views import agent_editor
from core.web.stale_saves import guard_edit
from triggers.delivery.recipients import DeliveryForm
from triggers.firing.outside_approvers import AddressesField
from triggers.kinds import KINDS, kind_of
from triggers.lifecycle.actions import change_trigger, create_trigger, delete_trigger, new_trigger
from triggers.models import Trigger
from triggers.pages.setting_fields import SecretsForm
from triggers.pages.views import listed_triggers
from workflows.editor.views import workflow_editor
from workflows.models import TARGETS, Target

NO_MAIL = "This Pinkfish cannot send email yet, so copy the link from each approval’s card."


class NameForm(forms.Form):
    name = forms.CharField(max_length=100)


class CallersForm(SecretsForm):
    """A kind's secrets, and the identity provider that must vouch for callers."""

    def __init__(self, data: Any, trigger: Trigger) -> None:
        kind = kind_of(trigger)
        super().__init__(data, kind.secrets, trigger.secrets())
        if kind.can_verify:
            self.fields["identity_provider"] = forms.ModelChoiceField(
                trigger.organization.identity_providers.all(),
                label="Verified callers",
                help_text="Also require a token from an identity provider, which an admin adds. "
                "Its claims arrive as _verified.",
                empty_label="Not required",
                initial=trigger.identity_provider_id,
                required=False,
            )


class ApproversForm(forms.Form):
    send_links_to = AddressesField(label="Email public approval links to (optional)")

    def __init__(self, data: Any, trigger: Trigger) -> None:
        super().__init__(data, initial={"send_links_to": trigger.send_links_to})
        self.fields["send_links_to"].help_text = (
            "People who need no login, one address on each line. They can decide each approval "
            "that allows a public link. "
        ) + ("" if can_send_mail() else NO_MAIL)


def kind_choices(member: Member, target: Target) -> dict[str, Any]:
    target_kind = target._meta.model_name
    kinds = [
        kind
        for kind in KINDS.values()
        if target_kind in kind.targets and (target.owner_id == member.pk or not kind.is_channel)
    ]
    kinds.sort(key=lambda kind: (kind.is_channel, kind.name != "webhook", kind.label))
    return {"target": target, "kinds": kinds, "query": f"{target_kind}={target.slug}"}


def choose(request: MemberRequest) -> HttpResponse:
    if target := _target(request):
        return render(request, "triggers/choose_kind.html", kind_choices(request.member, target))
    runnable = {
        kind: model.objects.restrict(request.member).exclude(published=None).only("name", "slug")
        for kind, model in TARGETS.items()
    }
    targets = [(kind, each) for kind, found in runnable.items() for each in found]
    return render(request, "triggers/choose_target.html", {"targets": targets})


def new(request: MemberRequest, kind: str) -> HttpResponse:
    if kind not in KINDS:
        raise Http404
    if not (target := _target(request)):
        return redirect("triggers:choose")
    name = f"{target.name[:70]} ({KINDS[kind].label})"
    return _settings_page(
        request, new_trigger(request.member, kind, target, name=name), is_new=True
    )


def edit(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, slug=slug, owner=request.member)
    return _settings_page(request, trigger, is_new=False)


def delete(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, Level.MANAGE, slug=slug)
    if request.method != "POST":
        return render(request, "triggers/delete.html", {"trigger": trigger})
    delete_trigger(request.member, trigger)
    messages.success(request, f"Deleted “{trigger}”.")
    return HttpResponseClientRedirect(reverse("triggers:list"))


def _target(request: MemberRequest) -> Target | None:
    for kind, model in TARGETS.items():
        if slug := request.GET.get(kind):
            return access(model, request.member, slug=slug)
    return None


def _settings_page(request: MemberRequest, trigger: Trigger, *, is_new: bool) -> HttpResponse:
    data = request.POST if request.method == "POST" else None
    named = NameForm(data, initial={"name": trigger.name})
    own = kind_of(trigger).form(data, initial=trigger.settings, trigger=trigger)
    callers = CallersForm(data, trigger)
    approvers = ApproversForm(data, trigger)
    # A channel answers whoever spoke to it.
    delivery = None if kind_of(trigger).is_channel else DeliveryForm(data, trigger)
    shown = [form for form in (named, own, approvers, callers, delivery) if form is not None]
    if not is_new:
        guard_edit(*shown)
    if not all(form.is_valid() for form in shown):
        context = {"trigger": trigger, "kind": kind_of(trigger), "forms": shown, "is_new": is_new}
        return render(request, "triggers/settings.html", context)
    fields = {
        "name": named.cleaned_data["name"],
        "settings": own.cleaned_data,
        "send_links_to": approvers.cleaned_data["send_links_to"],
        "deliver_to": delivery.recipients if delivery else {},
        "identity_provider": callers.cleaned_data.get("identity_provider"),
    }
    if is_new:
        for field, value in fields.items():
            setattr(trigger, field, value)
        create_trigger(request.member, trigger, callers.changes())
    else:
        change_trigger(request.member, trigger, secrets=callers.changes(), **fields)
    return redirect("triggers:page", trigger.slug)


def _tab_context(request: MemberRequest, target: Target) -> dict[str, Any]:
    shown = list(listed_triggers(request.member).filter(pk__in=target.triggers.all()))
    hidden = target.triggers.count() - len(shown)
    return {"triggers": shown, "hidden": hidden, **kind_choices(request.member, target)}


agent_tab = agent_editor.tab_view("triggers/tab.html", _tab_context)
workflow_tab = workflow_editor.tab_view("triggers/tab.html", _tab_context)
