"""Coworker's off switch, instructions and model."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from accounts.access import MemberRequest
from agents.coworker import change_coworker, coworker_of
from agents.models import Agent, LanguageModel
from agents.models.agent import MAX_INSTRUCTIONS_LENGTH
from core.web.stale_saves import guard_edit
from pinkfish.console.base import NavigationEntry, site


class CoworkerForm(forms.Form):
    enabled = forms.BooleanField(
        label="On", required=False, help_text="Switching it off also stops its runs in progress."
    )
    instructions = forms.CharField(
        required=False,
        max_length=MAX_INSTRUCTIONS_LENGTH,
        widget=forms.Textarea,
        help_text="It follows these for every member, and may repeat them.",
    )
    model = forms.ModelChoiceField(
        LanguageModel.objects.none(),
        required=False,
        empty_label="Members choose, starting from the default",
    )

    def __init__(self, coworker: Agent, data: Any) -> None:
        stored = {"enabled": coworker.enabled, "instructions": coworker.instructions}
        super().__init__(data, initial=stored | {"model": coworker.model_id})
        models: Any = self.fields["model"]
        models.queryset = LanguageModel.objects.filter(organization=coworker.organization_id)
        if coworker.model_id and not models.queryset.filter(pk=coworker.model_id).exists():
            models.help_text = "Its model was deleted, so it fails until you save another choice."

    def clean_instructions(self) -> str:
        return self.cleaned_data["instructions"].replace("\r\n", "\n")


@site.page("coworker/", "coworker", NavigationEntry("Building blocks", 5, "Coworker", "chat"))
def coworker(request: MemberRequest) -> HttpResponse:
    organization_id = request.member.organization_id
    data = request.POST if request.method == "POST" else None
    form = CoworkerForm(coworker_of(organization_id), data)
    guard_edit(form)
    if form.is_valid():
        change_coworker(request.member, organization_id, **form.cleaned_data)
        messages.success(
            request, f"Saved. Coworker is {'on' if form.cleaned_data['enabled'] else 'off'}."
        )
        return redirect("admin:coworker")
    return site.render(request, "console/coworker.html", title="Coworker", form=form)
