"""What each of the bot's cards shows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from django import forms
from django.utils.datastructures import MultiValueDict
from django.utils.text import Truncator

from approvals.argument_display import reveal_hidden_line, reveal_hidden_text
from approvals.cards import QuestionForm
from approvals.models import Pause
from core.json_values import as_text
from core.schemas.fields import CheckboxField, MultiSelectField, SelectField
from core.web.links import public_url
from triggers.chat_apps.adapter import Button, Card, Field
from triggers.chat_apps.models import Post

APPROVE, REJECT, CONTINUE = "approve", "reject", "continue"
ALLOW_FOR_CHAT = "allow_for_chat"
CHOICE, REASON = "choice", "reason"
T = TypeVar("T")
Values = Mapping[str, str | list[str]]


def is_settled(post: Post) -> bool:
    return not post.pause.is_pending if post.pause else bool(post.text)


def accepts_clicks(post: Post, *, is_verified: bool) -> bool:
    """Whoever controls a shared bot's app could forge a member's click, unless it is verified.

    Where they could as well forge a message, a click may still do what a typed reply does.
    """
    bot = post.thread.bot
    could_be_typed = post.pause is None or post.pause.kind == Pause.Kind.QUESTION
    return bool(bot.trigger) or is_verified or (could_be_typed and not bot.app.confirms_messages)


def pause_url(pause: Pause) -> str:
    """Safe to post anywhere, as the page asks for a sign-in."""
    return public_url("approvals:pause", pause.pk)


def build_card(post: Post) -> Card:
    pause, bot = post.pause, post.thread.bot
    has_buttons = accepts_clicks(post, is_verified=bot.app.verifies_clicks(bot))
    if pause is None:
        return _agent_list_card(post, has_buttons)
    if post.kind == Post.Kind.PAUSE_NOTE:
        return _status_card(pause)
    if post.kind == Post.Kind.PAUSE:
        card = _pending_card(pause) if pause.is_pending else _settled_card(pause)
        if pause.is_pending and not has_buttons:
            card = _without_inputs(card, pause)
        # Nobody is asked to approve what they cannot read in full.
        if bot.app.fits(card):
            return card
    link = _open_button(pause, "Open in Pinkfish")
    return replace(_status_card(pause), buttons=[link] if pause.is_pending else [])


def _without_inputs(card: Card, pause: Pause) -> Card:
    """The same card, to be decided in Pinkfish or by a typed answer."""
    links = [each for each in card.buttons if each.url] or [_open_button(pause, "Open in Pinkfish")]
    card = replace(card, fields=(), buttons=links)
    if pause.kind == Pause.Kind.APPROVAL:
        return replace(card, footer=_waiting_text(pause, "decide"))
    if pause.kind != Pause.Kind.QUESTION or pause.details.get("form"):
        return card
    if options := pause.details.get("options"):
        return replace(card, code="\n".join(options), footer="Or reply with one of these.")
    return replace(card, footer="Or reply with your answer.")


def _agent_list_card(post: Post, has_buttons: bool) -> Card:
    if post.text:
        return Card("Choose an agent", footer=post.text)
    if not has_buttons:
        names = "\n".join(each["name"] for each in post.agents)
        where = " in the thread" if post.recipient else ""
        return Card(
            "Choose an agent",
            Truncator(names).chars(3000),
            buttons=[Button("Open in Pinkfish", url=public_url("agents:list"))],
            footer=f"Reply{where} with an agent’s name and a colon.",
        )
    return Card(
        "Choose an agent",
        fields=[Field(CHOICE, "Agent", "choice", options=[each["name"] for each in post.agents])],
        buttons=[Button("Continue", CONTINUE, style="primary")],
        footer="Or begin a message with an agent’s name and a colon.",
    )


def _pending_card(pause: Pause) -> Card:
    if pause.kind == Pause.Kind.APPROVAL:
        buttons = [
            Button("Approve", APPROVE, style="primary"),
            Button("Reject", REJECT, style="danger"),
        ]
        if pause.chat_key:
            buttons.append(Button("Allow this tool for this chat", ALLOW_FOR_CHAT))
        reason = Field(REASON, "Reason (optional)", "line", required=False)
        is_public = pause.is_open_to_its_thread
        who = "Anyone here may decide." if is_public else _waiting_text(pause, "decide")
        return replace(_approval_card(pause), fields=[reason], buttons=buttons, footer=who)
    go_on = Button("Continue", CONTINUE, style="primary")
    if pause.kind == Pause.Kind.QUESTION:
        fields = build_card_fields(QuestionForm(pause))
        return replace(
            _question_card(pause), fields=fields, buttons=[go_on, Button("Decline", REJECT)]
        )
    server, not_now = pause.details["server"], Button("Not now", REJECT)
    if names := [each["name"] for each in pause.details["choices"]]:
        return Card(
            pause.title,
            f"You have several accounts on {server}. Which one should this conversation use?",
            fields=[Field(CHOICE, "Connection", "choice", options=names)],
            buttons=[go_on, not_now],
        )
    verb = "Reconnect" if pause.details["reconnect"] else "Connect"
    text = f"{verb} your {server} account in Pinkfish, and the agent goes on by itself."
    return Card(pause.title, text, buttons=[_open_button(pause, verb), not_now])


def _settled_card(pause: Pause) -> Card:
    if pause.kind == Pause.Kind.CONNECTION:
        return Card(pause.title, pause.details["server"], footer=_outcome_text(pause))
    if pause.kind == Pause.Kind.APPROVAL:
        reason = f" Reason: {pause.reason}" if pause.reason and pause.decider else ""
        return replace(_approval_card(pause), footer=_outcome_text(pause) + reason)
    facts = [] if pause.answer is None else [("Answer", as_text(pause.answer))]
    return replace(_question_card(pause), facts=facts, footer=_outcome_text(pause))


def _status_card(pause: Pause) -> Card:
    """Says only what is waited for: no arguments, server or connections."""
    if pause.kind == Pause.Kind.APPROVAL:
        card, verb = Card(_approval_title(pause), reveal_hidden_line(pause.title)), "decide"
    elif pause.kind == Pause.Kind.QUESTION:
        card, verb = Card("Question", pause.title), "answer"
    else:
        card, verb = Card("An account is needed"), "connect or choose one"
    return replace(
        card, footer=_waiting_text(pause, verb) if pause.is_pending else _outcome_text(pause)
    )


def _approval_card(pause: Pause) -> Card:
    details = pause.details
    facts = {
        "Tool": details.get("tool"),
        "Connection": details.get("connection"),
        "Runs as": pause.member.email,
        "Why it asks": details.get("why"),
        "Files": ", ".join(
            f"{each['name']} ({each['size']:,} bytes)" for each in details.get("files", ())
        ),
    }
    arguments = json.dumps(details.get("arguments") or {}, ensure_ascii=False, indent=2)
    return Card(
        _approval_title(pause),
        reveal_hidden_line(pause.title),
        [(name, reveal_hidden_line(value)) for name, value in facts.items() if value],
        reveal_hidden_text(arguments) if details.get("arguments") else "",
    )


def _approval_title(pause: Pause) -> str:
    return "Approval needed" if pause.is_pending else "Approval"


def _question_card(pause: Pause) -> Card:
    return Card("Question", pause.details.get("question") or pause.title)


def _open_button(pause: Pause, label: str) -> Button:
    return Button(label, url=pause_url(pause), style="primary")


def _waiting_text(pause: Pause, verb: str) -> str:
    names = " or ".join(map(str, pause.deciders()))
    return f"Waiting for {names} to {verb}." if names else f"Nobody is left who may {verb}."


def _outcome_text(pause: Pause) -> str:
    outcome = f"{pause.outcome} by {pause.decider}." if pause.decider else f"{pause.outcome}."
    if pause.allows_chat:
        outcome += " The tool is allowed for this chat."
    return f"{outcome} {reveal_hidden_line(pause.not_run_notice)}" if pause.not_run else outcome


def chosen_options(options: Sequence[T], value: str | list[str] | None) -> list[T]:
    """The options at the positions that a click gives."""
    positions = value if isinstance(value, list) else [value]
    return [each for position, each in enumerate(options) if str(position) in positions]


def build_card_fields(form: QuestionForm) -> list[Field]:
    return [_card_field(f"field{number}", bound) for number, bound in enumerate(form)]


def build_form_data(form: QuestionForm, values: Values) -> MultiValueDict[str, Any]:
    data: MultiValueDict[str, Any] = MultiValueDict()
    for number, bound in enumerate(form):
        value = values.get(f"field{number}")
        if isinstance(bound.field, SelectField):
            data.setlist(bound.name, chosen_options(list(bound.field.allowed), value))
        elif isinstance(value, str):
            data[bound.name] = value
    return data


def _card_field(name: str, bound: forms.BoundField) -> Field:
    field, start = bound.field, bound.initial
    common: dict[str, Any] = {"required": field.required, "hint": str(field.help_text)}
    label = str(bound.label)
    if isinstance(field, SelectField):
        labels = [text for _, text in field.widget.choices[len(field.prompt) :]]
        starts = start if isinstance(start, list) else [start]
        initial = [str(number) for number, key in enumerate(field.allowed) if key in starts]
        if isinstance(field, MultiSelectField):
            return Field(name, label, "choices", options=labels, initial=initial, **common)
        return Field(name, label, "choice", options=labels, initial="".join(initial), **common)
    if isinstance(field, CheckboxField):
        return Field(name, label, "switch", initial="on" if start else "", **common)
    is_long = isinstance(field.widget, forms.Textarea)
    return Field(name, label, "text" if is_long else "line", initial=start or "", **common)
