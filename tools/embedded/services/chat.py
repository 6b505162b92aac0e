"""An agent's own questions to the person."""

from typing import Annotated, Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from pydantic import Field

from core.db.fields import storable
from core.json_values import as_text
from tools.calls.context import Call, ToolError
from tools.calls.gates import ask_person
from tools.embedded.service import Service

ASK = "chat_ask"
MAX_QUESTION_CHARACTERS = 4_000
MAX_OPTIONS = 100
MAX_OPTION_CHARACTERS = 1_000
MAX_FORM_FIELDS = 200

service = Service(
    "chat",
    "Questions",
    "Ask the person to choose an option, fill in a form or type an answer.",
    locked=True,
    offered=lambda context: context.selection is not None,
)

Option = Annotated[str, Field(min_length=1, max_length=MAX_OPTION_CHARACTERS)]


@service.tool("Ask a Question", read_only=True, only_asks=True)
def ask(
    call: Call,
    question: Annotated[str, Field(min_length=1, max_length=MAX_QUESTION_CHARACTERS)],
    options: Annotated[list[Option] | None, Field(max_length=MAX_OPTIONS)] = None,
    form: dict[str, Any] | None = None,
    suggested: Annotated[str | None, Field(max_length=MAX_OPTION_CHARACTERS)] = None,
) -> str:
    """Ask the person, only if no other tool can tell you. Optional: options (one may be suggested)
    or a form (JSON Schema)."""
    if options and form:
        raise ToolError("Give options or a form, not both.")
    details: dict[str, Any] = {}
    if options:
        details["options"] = list(dict.fromkeys(options))
        if suggested in options:
            details["suggested"] = suggested
    elif form:
        _check_form(form)
        details["form"] = form
    return as_text(ask_person(call, storable(question), **details))


def _check_form(form: dict[str, Any]) -> None:
    fields = form.get("properties")
    if form.get("type", "object") != "object" or not isinstance(fields, dict) or not fields:
        raise ToolError('The form must be a JSON Schema of an object, with "properties".')
    if len(fields) > MAX_FORM_FIELDS:
        raise ToolError(f"A form may have at most {MAX_FORM_FIELDS} fields.")
    try:
        # Without the format check, as a pattern may use syntax that only JavaScript knows.
        Draft202012Validator.check_schema(form, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        raise ToolError(f"The form is not a valid JSON Schema: {error.message[:300]}") from None
