from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest, access
from accounts.middleware import enter_organization
from accounts.models import Level
from core.errors import Refused
from triggers.chat_apps.bots import check_bot
from triggers.chat_apps.models import Bot
from triggers.chat_apps.people import link_account, read_link_offer, unlink_accounts
from triggers.models import Trigger


@require_POST
def test_bot(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = access(Trigger, request.member, Level.MANAGE, slug=slug)
    bot = get_object_or_404(Bot, trigger=trigger)
    try:
        messages.success(request, check_bot(request.member, bot))
    except Refused as failure:
        messages.error(request, str(failure))
    return redirect("triggers:page", slug)


def link(request: MemberRequest, token: str) -> HttpResponse:
    try:
        account = read_link_offer(request.member, token)
    except Refused as refusal:
        return render(request, "chat_apps/link.html", {"refusal": refusal}, status=403)
    if request.method != "POST":
        return render(request, "chat_apps/link.html", {"account": account})
    link_account(account)
    enter_organization(request, account.organization_id)
    messages.success(request, f"It is linked. Send your message in {account.app.label} again.")
    return redirect("accounts:profile")


@require_POST
def unlink(request: MemberRequest, pk: UUID) -> HttpResponse:
    unlink_accounts(request.member, request.member.chat_accounts.filter(pk=pk))
    return redirect("accounts:profile")
