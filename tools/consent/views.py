from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest
from tools.consent.records import allowed_subjects, withdraw_consent


@require_POST
def withdraw(request: MemberRequest) -> HttpResponse:
    if subject := allowed_subjects(request.member).get(request.POST.get("subject", "")):
        withdraw_consent(request.member, subject)
        messages.success(request, f"Coworker will ask before it uses “{subject.name}” again.")
    return redirect("accounts:profile")
