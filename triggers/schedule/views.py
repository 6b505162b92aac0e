from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET

from triggers.schedule.cron import describe_schedule
from triggers.schedule.kind import TimesForm


@require_GET
def next_times(request: HttpRequest) -> HttpResponse:
    form = TimesForm(request.GET)
    context: dict[str, object] = {"form": form}
    if form.is_valid():
        context = describe_schedule(
            form.cleaned_data["cron"], form.cleaned_data["timezone"], timezone.now()
        )
    return render(request, "triggers/schedule/times.html", context)
