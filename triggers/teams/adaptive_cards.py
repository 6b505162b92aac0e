"""A card as an Adaptive Card. Its text is in text runs, which Teams does not read as Markdown."""

import json
import re
from typing import Any

from core.db.fields import storable
from triggers.chat_apps.adapter import Button, Card, Field
from triggers.chat_apps.cards import REJECT
from triggers.chat_apps.markdown import JOINER

Element = dict[str, Any]

CONTENT_TYPE = "application/vnd.microsoft.card.adaptive"
# Teams takes 100 KB for a whole message, counted in UTF-16.
MAX_CARD_BYTES = 80_000
POST, ACTION = "post", "action"


def fits(card: Card) -> bool:
    document = json.dumps(adaptive_card(card, ""), ensure_ascii=False)
    return len(document.encode("utf-16")) <= MAX_CARD_BYTES


def adaptive_card(card: Card, post_id: str) -> Element:
    body = [_line(_text_run(card.title, weight="Bolder", size="Medium"))]
    if card.text:
        body.append(_line(_text_run(card.text)))
    body += [
        _line(_text_run(f"{name}: ", weight="Bolder"), _text_run(value))
        for name, value in card.facts
    ]
    if card.code:
        indented = re.sub(r"(?m)^ +", lambda spaces: "\xa0" * len(spaces[0]), card.code)
        code = _line(_text_run(indented, fontType="Monospace"))
        body.append({"type": "Container", "style": "emphasis", "items": [code]})
    for field in card.fields:
        body.append(_input(field))
        if field.hint:
            body.append(_line(_text_run(field.hint, size="Small", isSubtle=True)))
    if card.footer:
        body.append(_line(_text_run(card.footer, size="Small", isSubtle=True)))
    actions = [_action(card, button, post_id) for button in card.buttons]
    return {"type": "AdaptiveCard", "version": "1.4", "body": body, "actions": actions}


def read_values(submitted: dict[str, Any]) -> dict[str, str | list[str]]:
    """Teams sends every input as text, so its id says what kind it is."""
    values: dict[str, str | list[str]] = {}
    for key, value in submitted.items():
        kind, _, name = key.partition("_")
        if name and value and (kind != "switch" or value == "on"):
            values[name] = str(value).split(",") if kind == "choices" else str(value)
    return values


def _input(field: Field) -> Element:
    is_switch = field.kind == "switch"
    element: Element = {"id": f"{field.kind}_{field.name}", "label": _label(field.label)}
    if field.required and not is_switch:
        element |= {"isRequired": True, "errorMessage": "This is required."}
    if initial := ",".join(field.initial) if isinstance(field.initial, list) else field.initial:
        element["value"] = storable(str(initial))
    if is_switch:
        return element | {"type": "Input.Toggle", "title": "Yes", "valueOn": "on"}
    if field.kind in ("line", "text"):
        return element | {"type": "Input.Text", "isMultiline": field.kind == "text"}
    choices = [{"title": _label(text), "value": str(at)} for at, text in enumerate(field.options)]
    several = field.kind == "choices"
    return element | {"type": "Input.ChoiceSet", "isMultiSelect": several, "choices": choices}


def _action(card: Card, button: Button, post_id: str) -> Element:
    style = {"primary": "positive", "danger": "destructive"}.get(button.style, "default")
    action: Element = {"title": button.label, "style": style}
    if button.url:
        return action | {"type": "Action.OpenUrl", "url": button.url}
    if button.action == REJECT and any(field.required for field in card.fields):
        # Or else Teams would want an answer before it lets someone decline.
        action["associatedInputs"] = "none"
    return action | {"type": "Action.Submit", "data": {POST: post_id, ACTION: button.action}}


def _label(text: str) -> str:
    """Labels cannot be text runs, so what would be a link or an image is broken."""
    return _break_date_macros(text).replace("](", f"]{JOINER}(") if text.strip() else "(blank)"


def _line(*runs: Element) -> Element:
    return {"type": "RichTextBlock", "inlines": list(runs)}


def _text_run(text: str, **look: Any) -> Element:
    return {"type": "TextRun", "text": _break_date_macros(text) or " ", **look}


def _break_date_macros(text: str) -> str:
    """Even a text run has its {{DATE(…)}} and {{TIME(…)}} replaced."""
    return re.sub(r"\{\{(?=DATE|TIME)", "{{" + JOINER, storable(text))
