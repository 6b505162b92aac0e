from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest, access
from accounts.models import Level
from triggers.callers.admission import endpoint
from triggers.email.addresses import rotate_address
from triggers.email.mail_services import deliver_posted_mail
from triggers.models import Trigger


@require_POST
def new_address(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, Level.MANAGE, slug=slug)
    rotate_address(request.member, trigger)
    messages.success(request, "It has a new address. The former one no longer works.")
    return redirect("triggers:page", slug)


@endpoint
@require_POST
def inbound(request: HttpRequest, service: str) -> HttpResponse:
    deliver_posted_mail(request, service)
    return HttpResponse()
