"""The organization's shared bots. A secret can be entered and replaced here, but never read."""

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest
from core.errors import Refused
from core.web.stale_saves import guard_edit
from pinkfish.console.base import Button, NavigationEntry, confirmation_page, site
from triggers.chat_apps.adapter import APPS
from triggers.chat_apps.bots import (
    check_bot,
    remove_shared_bot,
    save_shared_bot,
    shared_bot,
    switch_shared_bot,
)
from triggers.chat_apps.models import Bot
from triggers.pages.setting_fields import SecretsForm


@site.page("chat-apps/", "chat_apps", NavigationEntry("Building blocks", 30, "Chat apps", "chat"))
def chat_apps(request: MemberRequest) -> HttpResponse:
    bots = [shared_bot(request.member.organization, name) for name in APPS]
    return site.render(request, "chat_apps/list.html", title="Chat apps", bots=bots)


@site.page("chat-apps/<slug:app>/", "chat_app")
@sensitive_post_parameters()
def set_up(request: MemberRequest, app: str) -> HttpResponse:
    bot = _bot(request, app, installed=False)
    data = request.POST if request.method == "POST" else None
    form = bot.app.form(data, initial=bot.settings)
    secrets = SecretsForm(data, bot.app.secrets, stored := bot.secrets())
    for name, secret in bot.app.secrets.items():
        secrets.fields[name].required = secret.required and name not in stored
    guard_edit(secrets, form)
    if form.is_valid() and secrets.is_valid():
        try:
            save_shared_bot(request.member, bot, form.cleaned_data, secrets.changes())
        except Refused as refusal:
            secrets.add_error(None, str(refusal))
            bot = _bot(request, app, installed=False)
        else:
            return test(request, app)
    context = {"bot": bot, "form": form, "secrets": secrets, **bot.app.setup_context(bot)}
    buttons = _buttons(bot) if bot.created_at else []
    return site.render(request, "chat_apps/shared.html", title=str(bot), buttons=buttons, **context)


@site.page("chat-apps/<slug:app>/test/", "chat_app_test")
@require_POST
def test(request: MemberRequest, app: str) -> HttpResponse:
    try:
        messages.success(request, check_bot(request.member, _bot(request, app)))
    except Refused as failure:
        messages.error(request, str(failure))
    return redirect("admin:chat_app", app)


@site.page("chat-apps/<slug:app>/on/", "chat_app_on")
@require_POST
def switch_on(request: MemberRequest, app: str) -> HttpResponse:
    switch_shared_bot(request.member, _bot(request, app), True)
    return redirect("admin:chat_app", app)


@site.page("chat-apps/<slug:app>/off/", "chat_app_off")
@require_POST
def switch_off(request: MemberRequest, app: str) -> HttpResponse:
    switch_shared_bot(request.member, _bot(request, app), False)
    return redirect("admin:chat_app", app)


@site.page("chat-apps/<slug:app>/remove/", "chat_app_remove")
def remove(request: MemberRequest, app: str) -> HttpResponse:
    bot = _bot(request, app)
    if request.method == "POST":
        remove_shared_bot(request.member, bot)
        return redirect("admin:chat_apps")
    explanation = (
        "Its secrets are deleted, and it stops answering. Past runs stay in the Monitor. "
        f"Also delete the app in {bot.app.label}."
    )
    back = reverse("admin:chat_app", args=[app])
    return confirmation_page(
        request, f"Remove the shared {bot.app.label} bot?", explanation, "Remove", back
    )


def _bot(request: MemberRequest, app: str, *, installed: bool = True) -> Bot:
    bot = shared_bot(request.member.organization, app)
    if app not in APPS or (installed and not bot.created_at):
        raise Http404
    return bot


def _buttons(bot: Bot) -> list[Button]:
    def url(name: str) -> str:
        return reverse(f"admin:chat_app_{name}", args=[bot.app_name])

    off = Button("Switch off", url("off"), posts=True, style="danger")
    on = Button("Switch on", url("on"), posts=True)
    return [Button("Test", url("test"), posts=True), off if bot.enabled else on]
