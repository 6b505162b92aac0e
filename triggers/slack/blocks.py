"""A card as Block Kit. Only kinds of text that Slack does not parse are used."""

from typing import Any

from django.utils.text import Truncator

from core.db.fields import storable
from triggers.chat_apps.adapter import Button, Card, Field

Block = dict[str, Any]

MAX_BLOCKS = 50
MAX_TEXT = 3000
# Slack refuses a message whose blocks hold much more than this.
MAX_CARD_TEXT = 8000
MAX_OPTIONS = 100
MAX_OPTION_TEXT = 75
VALUE = "value"


def fits(card: Card) -> bool:
    return (
        len(render_blocks(card, "")) <= MAX_BLOCKS
        and len(card.text) + len(card.code) <= MAX_CARD_TEXT
        and all(len(field.options) <= MAX_OPTIONS for field in card.fields)
        and all(len(field.initial) <= MAX_TEXT for field in card.fields)
    )


def render_blocks(card: Card, post_id: str) -> list[Block]:
    blocks = [_rich_text("section", [_text_run(card.title, bold=True)])]
    if card.text:
        blocks.append(_rich_text("section", [_text_run(card.text)]))
    if card.facts:
        runs: list[Block] = []
        for name, value in card.facts:
            runs += [_text_run(("\n" if runs else "") + f"{name}: ", bold=True)]
            runs += [_text_run(Truncator(value).chars(MAX_TEXT))]
        blocks.append(_rich_text("section", runs))
    if card.code:
        blocks.append(_rich_text("preformatted", [_text_run(card.code)]))
    blocks += map(_input, card.fields)
    if card.buttons:
        blocks.append({"type": "actions", "elements": [_button(b, post_id) for b in card.buttons]})
    if card.footer:
        blocks.append({"type": "context", "elements": [_plain_text(card.footer, MAX_TEXT)]})
    return blocks


def read_values(state: dict[str, Any]) -> dict[str, str | list[str]]:
    """What a message's inputs held when its button was pressed."""
    values: dict[str, str | list[str]] = {}
    for name, block in state.items():
        element = block.get(VALUE, {})
        several = [each["value"] for each in element.get("selected_options") or ()]
        one = (element.get("selected_option") or element).get("value")
        if value := "".join(several) if element.get("type") == "checkboxes" else several or one:
            values[name] = value
    return values


def _input(field: Field) -> Block:
    block = {
        "type": "input",
        "block_id": field.name,
        "optional": not field.required,
        # Slack adds the word itself.
        "label": _plain_text(field.label.removesuffix(" (optional)"), 2000),
        "element": {"action_id": VALUE, **_element(field)},
    }
    return block | ({"hint": _plain_text(field.hint, 2000)} if field.hint else {})


def _element(field: Field) -> Block:
    if field.kind in ("line", "text"):
        box = {"type": "plain_text_input", "multiline": field.kind == "text"}
        return box | ({"initial_value": storable(str(field.initial))} if field.initial else {})
    if field.kind == "switch":
        kind, options = "checkboxes", [_option("on", "Yes")]
    else:
        kind = "static_select" if field.kind == "choice" else "multi_static_select"
        options = [_option(str(number), text) for number, text in enumerate(field.options)]
    initial = field.initial if isinstance(field.initial, list) else [field.initial]
    element: Block = {"type": kind, "options": options}
    if chosen := [each for each in options if each["value"] in initial]:
        is_single = field.kind == "choice"
        element |= {"initial_option": chosen[0]} if is_single else {"initial_options": chosen}
    return element


def _option(value: str, text: str) -> Block:
    if len(text) > MAX_OPTION_TEXT:
        # Long options often differ only at their ends.
        half = MAX_OPTION_TEXT // 2
        text = f"{text[:half]}…{text[-half:]}"
    return {"value": value, "text": _plain_text(text, MAX_OPTION_TEXT)}


def _button(button: Button, post_id: str) -> Block:
    element = {"type": "button", "text": _plain_text(button.label, MAX_OPTION_TEXT)}
    aim = {"url": button.url} if button.url else {"action_id": button.action, "value": post_id}
    return element | aim | ({"style": button.style} if button.style else {})


def _plain_text(text: str, limit: int) -> Block:
    shown = storable(text if len(text) <= limit else text[: limit - 1] + "…")
    return {"type": "plain_text", "text": shown if shown.strip() else "(blank)", "emoji": False}


def _rich_text(kind: str, runs: list[Block]) -> Block:
    return {"type": "rich_text", "elements": [{"type": f"rich_text_{kind}", "elements": runs}]}


def _text_run(text: str, *, bold: bool = False) -> Block:
    run = {"type": "text", "text": storable(text) or " "}
    return run | ({"style": {"bold": True}} if bold else {})
