"""The pages that resume failed runs: one, after showing what is kept, or several at once."""

from collections import Counter
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from accounts.access import MemberRequest
from core.errors import Refused
from runs.models import Run, Surface
from workflows.resuming import plan_resume, planned_steps, resume_run, signature

MAX_RESUMED_AT_ONCE = 100


@never_cache
@require_http_methods(["GET", "POST"])
def resume(request: MemberRequest, pk: UUID) -> HttpResponse:
    run = get_object_or_404(request.member.runs, pk=pk, program="workflow")
    if run.status != Run.Status.FAILED:
        messages.info(request, f"There is nothing to resume: this run is {run.status}.")
        return redirect("monitor:run", pk=pk)
    if request.method == "POST":
        mended, seen = request.POST.get("version") == "newest", request.POST.get("seen", "none")
        resume_run(request.member, run, mended=mended, seen=seen)
        return redirect("monitor:run", pk=pk)
    try:
        own, newer = plan_resume(request.member, run)
    except Refused as refusal:
        return render(request, "workflows/resume.html", {"run": run, "refusal": refusal})
    asked = request.GET.get("version") or ("own" if not newer or newer.obstacle else "newest")
    plan = newer if newer and asked == "newest" else own
    context = {"run": run, "own": own, "newer": newer, "plan": plan, "seen": signature(run, plan)}
    steps = () if plan.obstacle else list(planned_steps(run, plan))
    return render(request, "workflows/resume.html", context | {"steps": steps})


class ResumeSeveralForm(forms.Form):
    chosen: Any = forms.ModelMultipleChoiceField(None)
    mended = forms.BooleanField(required=False)


@never_cache
@require_http_methods(["GET", "POST"])
def resume_several(request: MemberRequest) -> HttpResponse:
    """Each run is resumed by itself, so one that cannot be stops no other."""
    tests = (Surface.PREVIEW, Surface.TEST)
    runs = request.member.runs.exclude(of_workflow=None).exclude(surface__in=tests)
    if slug := request.GET.get("workflow"):
        runs = runs.filter(of_workflow__workflow__slug=slug)
    if request.method == "GET":
        failed = runs.filter(status=Run.Status.FAILED).defer("input", "output")
        shown = failed.order_by("-created_at")[:MAX_RESUMED_AT_ONCE]
        context = {"runs": shown, "count": failed.count()}
        return render(request, "workflows/resume_several.html", context)
    form: Any = ResumeSeveralForm(request.POST)
    form.fields["chosen"].queryset = runs.order_by("created_at")
    if not form.is_valid() or len(form.cleaned_data["chosen"]) > MAX_RESUMED_AT_ONCE:
        raise Refused("Nothing was resumed. Tick the runs to resume.")
    refusals: Counter[str] = Counter()
    for run in form.cleaned_data["chosen"]:
        try:
            resume_run(request.member, run, mended=None if form.cleaned_data["mended"] else False)
        except Refused as refusal:
            refusals[str(refusal)] += 1
    if resumed := len(form.cleaned_data["chosen"]) - refusals.total():
        messages.success(request, f"Resumed {resumed} run{pluralize(resumed)}.")
    for reason, count in refusals.items():
        messages.error(request, f"{count} run{pluralize(count)} could not be resumed. {reason}")
    return redirect(request.get_full_path())
