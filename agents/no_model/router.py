"""The built-in router, which stands in when there is no model. It is not a language model.

It offers tools, asks for the arguments, makes the call and shows the result. Each step follows
from the history alone, so a run can pause and resume anywhere.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from agents.llm.messages import (
    CallResult,
    Message,
    Reply,
    RequestedCall,
    ToolOffer,
    UserMessage,
    is_request,
)
from agents.llm.schemas import acceptable_schema
from agents.no_model.matching import best_matches, prefill_form, prefill_from_labels
from agents.no_model.result_markdown import (
    escape_markdown,
    file_as_markdown,
    passages_as_markdown,
    result_as_markdown,
)
from tools.embedded.services.chat import ASK
from tools.resources.knowledge.citations import SEARCH

READ = "artifacts_read_artifact"
SHOW_ALL = "Show all tools"
MAX_MATCHES = 4
MAX_OPTIONS = 50
MAX_SUMMARY_CHARACTERS = 160

INTRODUCTION = "I'm the built-in router, not a language model: I match your words to tools."
UNATTENDED = (
    "I ran nothing: I'm the built-in router, not a language model, and need a person to choose "
    "the tool. For runs that nobody attends, an admin can add a model."
)

# What to say, and then which tool to call with which arguments, if any.
NextStep = tuple[str, tuple[str, dict[str, Any]] | None]


def route(
    history: Sequence[Message], tools: Sequence[ToolOffer], schema: dict[str, Any] | None = None
) -> Reply:
    """With an output `schema`, the person fills in the answer, helped by the attached files."""
    start = max((i for i, said in enumerate(history) if is_request(said)), default=0)
    asked = history[start] if history else UserMessage("")
    message, files = asked.text, asked.files if isinstance(asked, UserMessage) else ()
    results = [said for said in history[start:] if isinstance(said, CallResult)]
    tools = [tool for tool in tools if tool.name != ASK]
    if schema and isinstance(last := history[-1], CallResult) and last.call.name == ASK:
        return Reply(last.text)
    if schema or (files and not _names_a_tool(message, tools)):
        text, call = _read_files(files, results, schema)
    elif results:
        text, call = _continue_from_result(message, results, tools)
    else:
        text, call = _offer_matches(message, tools)
    if not any(isinstance(said, Reply) and INTRODUCTION in said.text for said in history):
        text = f"{INTRODUCTION}\n\n{text}".strip()
    return Reply(text, (RequestedCall(f"router_{len(history)}", *call),) if call else ())


def _names_a_tool(message: str, tools: list[ToolOffer]) -> bool:
    words = message.partition("[Attached: ")[0]
    return bool(best_matches(words, [tool for tool in tools if tool.name != READ]))


def _read_files(
    files: Sequence[str], results: list[CallResult], schema: dict[str, Any] | None
) -> NextStep:
    """Read each file and show its text. Then ask for the schema's fields, if there is one."""
    read = [each for each in results if each.call.name == READ]
    if len(read) < len(files):
        return "", (READ, {"artifact": files[len(read)]})
    pages = [json.loads(each.text) for each in read if not each.is_error]
    shown = [file_as_markdown(each["name"], each["text"]) for each in pages]
    shown += [escape_markdown(each.text) for each in read if each.is_error]
    if not schema:
        return "\n\n".join(shown), None
    form = prefill_from_labels(schema, "\n".join(each["text"] for each in pages))
    question = "Check these fields, and fill in the rest. A model would do that for you."
    return "\n\n".join(shown), (ASK, {"question": question, "form": form})


def _offer_matches(message: str, tools: list[ToolOffer]) -> NextStep:
    if not tools:
        return "This agent has no tools yet. Select some on its Tools tab.", None
    words = {word.rstrip(".,:;!?") for word in message.split()}
    named = [
        tool
        for tool in tools
        if _title(tool).casefold() == message.casefold() or f"@{tool.name}" in words
    ]
    matches = (named or best_matches(message, tools))[:MAX_MATCHES]
    if not matches:
        return _offer_all("No tool matches those words, so here is what this agent has.", tools)
    lead = "This tool fits:" if len(matches) == 1 else "These tools fit, best first:"
    lines = [
        ": ".join(
            filter(
                None, [f"- **{escape_markdown(_title(tool))}**", escape_markdown(_summary(tool))]
            )
        )
        for tool in matches
    ]
    options = [_option_label(tool) for tool in matches] + [SHOW_ALL] * (len(tools) > len(matches))
    return "\n".join([lead, "", *lines]), _ask_which_tool(options, suggested=options[0])


def _offer_all(lead: str, tools: list[ToolOffer]) -> NextStep:
    if len(tools) > MAX_OPTIONS:
        lead += (
            f" These are the first {MAX_OPTIONS} of its {len(tools):,} tools. "
            "To reach another, name it in a new message."
        )
    return lead.strip(), _ask_which_tool([_option_label(tool) for tool in tools[:MAX_OPTIONS]])


def _ask_which_tool(options: list[str], **more: str) -> tuple[str, dict[str, Any]]:
    return ASK, {"question": "Which tool should I run?", "options": options, **more}


def _continue_from_result(
    message: str, results: list[CallResult], tools: list[ToolOffer]
) -> NextStep:
    last = results[-1]
    if last.call.name != ASK:
        return _describe_result(last, tools), None
    if last.is_error:
        return "I ran nothing, as the question got no answer. Send a message to start again.", None
    if last.text == SHOW_ALL and tools:
        return _offer_all("", tools)
    answers = {result.text for result in results}
    tool = next((tool for tool in tools if _option_label(tool) in answers), None)
    if tool is None:
        return "That tool is not among this agent's tools now. Send a new message.", None
    if last.text != _option_label(tool):
        return _call_with_form(tool, last.text)
    form = acceptable_schema(tool.input_schema, provider="")
    if not form["properties"]:
        return "", (tool.name, {})
    hint = "fill in the details." if form.get("required") else "every field is optional."
    return "", (ASK, {"question": f"{_title(tool)}: {hint}", "form": prefill_form(form, message)})


def _call_with_form(tool: ToolOffer, filled: str) -> NextStep:
    try:
        arguments = json.loads(filled)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        return "I ran nothing, as I could not read the form. It may hold too much text.", None
    return "", (tool.name, arguments)


def _describe_result(result: CallResult, tools: list[ToolOffer]) -> str:
    name = result.call.name
    title = escape_markdown(next((_title(tool) for tool in tools if tool.name == name), name))
    if result.is_error:
        return f"**{title}** did not go through.\n\n{result_as_markdown(result.text)}"
    if not result.text.strip():
        return f"**{title}** is done."
    show = passages_as_markdown if name == SEARCH else result_as_markdown
    return f"**{title}** returned:\n\n{show(result.text)}"


def _title(tool: ToolOffer) -> str:
    return " ".join(tool.title.split()) or tool.name


def _option_label(tool: ToolOffer) -> str:
    # The name tells apart two servers' tools of one title.
    return tool.name if _title(tool) == tool.name else f"{_title(tool)} ({tool.name})"


def _summary(tool: ToolOffer) -> str:
    sentence = re.split(r"(?<=[.!?])\s|\n\s*\n", tool.description.strip(), maxsplit=1)[0]
    too_long = len(sentence) > MAX_SUMMARY_CHARACTERS
    return f"{sentence[:MAX_SUMMARY_CHARACTERS]}…" if too_long else sentence
