"""An `Upstream` that reports progress, asks questions, and has prompts and resources.

On a server with the slug `test`, its names are those that the conformance suite asks for.
"""

import asyncio
import json
from functools import partial

import mcp_types as types
from mcp import MCPError

from tests.support.upstream import PIXEL_PNG, READ_ONLY, Upstream, taking

LINK = "https://pay.example/checkout?order=1"
DEFAULTS = {
    "name": {"type": "string", "default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
PLAIN = {"type": "string", "enum": ["option1", "option2", "option3"]}
TITLED = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
CHOICES = {
    "untitledSingle": PLAIN,
    "titledSingle": {"type": "string", "oneOf": TITLED},
    "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": [*"ABC"]},
    "untitledMulti": {"type": "array", "items": PLAIN},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}


def form(message, fields):
    return {"message": message, "requestedSchema": {"type": "object", "properties": fields}}


NAME = {"message": "What is your name?", "requestedSchema": taking(name="string")}
SURE = form("Are you sure?", {"ok": {"type": "boolean"}})
# For each tool, its questions in turn.
QUESTIONS = {
    "sign": {"name": NAME, "sure": SURE},
    "pay": {"pay": {"mode": "url", "message": "Pay for the order.", "url": LINK}},
    "elicitation": {"name": NAME},
    "elicitation_sep1034_defaults": {"all": form("Check these.", DEFAULTS)},
    "elicitation_sep1330_enums": {"all": form("Choose.", CHOICES)},
    "input_required_result_elicitation": {"user_name": NAME},
    "input_required_result_request_state": {"confirm": SURE},
    "input_required_result_tampered_state": {"confirm": SURE},
    "input_required_result_multi_round": {"step1": NAME, "step2": form("Colour?", {})},
}
PROMPTS = [
    *("test_simple_prompt", "test_prompt_with_arguments", "test_prompt_with_image"),
    *("test_prompt_with_embedded_resource", "test_input_required_result_prompt"),
]


class TalkingUpstream(Upstream):
    streams = True

    def reset(self):
        super().reset()
        self.finished = []  # the answers of each call that got to its end
        self.add_tool("tool_with_progress", description="Counts.", handler=_count)
        self.add_tool("watch", description="Waits.", annotations=READ_ONLY, handler=self._hold)
        for name, questions in QUESTIONS.items():
            self.add_tool(name, description="Asks.", handler=partial(self._interview, questions))

    def more_handlers(self):
        return {
            "on_list_prompts": _list_prompts,
            "on_get_prompt": self._get_prompt,
            "on_list_resources": _list_resources,
            "on_list_resource_templates": _list_templates,
            "on_read_resource": self._read_resource,
            "on_completion": _complete,
        }

    async def _interview(self, questions, call):
        answers = await self._ask(questions, call.context, call.params)
        if not isinstance(answers, dict):
            return answers
        self.finished.append(answers)
        return f"state-ok {json.dumps(answers)}"

    async def _ask(self, questions, context, params):
        """The answers by key or, from 2026-07-28, a result that asks for the next one."""
        if self.stateful or self.sse:
            return {key: await _elicit(context, each) for key, each in questions.items()}
        answers = json.loads(params.request_state or "{}")
        answers |= {key: _plain(each) for key, each in (params.input_responses or {}).items()}
        for key, question in questions.items():
            if key not in answers:
                asked = {key: {"method": "elicitation/create", "params": question}}
                pause = {"inputRequests": asked, "requestState": json.dumps(answers)}
                return types.InputRequiredResult.model_validate(pause)
        return answers

    async def _get_prompt(self, context, params):
        given = params.arguments or {}
        content = {"type": "text", "text": f"A prompt about {given}"}
        if params.name.endswith("image"):
            content = {"type": "image", "data": PIXEL_PNG, "mimeType": "image/png"}
        elif params.name.endswith("resource"):
            resource = {"uri": given["resourceUri"], "mimeType": "text/plain", "text": "A"}
            content = {"type": "resource", "resource": resource}
        elif "input_required" in params.name:
            answers = await self._ask({"user_context": form("Context?", {})}, context, params)
            if not isinstance(answers, dict):
                return answers
        messages = [{"role": "user", "content": content}]
        return types.GetPromptResult.model_validate({"messages": messages})

    async def _read_resource(self, context, params):
        uri = str(params.uri)
        if "nonexistent" in uri:
            raise MCPError(types.INVALID_PARAMS, "Resource not found")
        key = context.request.headers["authorization"].removeprefix("Bearer ")
        content = {"mimeType": "text/plain", "text": f"{uri} for {self.keys[key]} by {key}"}
        if uri.endswith("binary"):
            content = {"mimeType": "image/png", "blob": PIXEL_PNG}
        return types.ReadResourceResult.model_validate({"contents": [{"uri": uri} | content]})


def _plain(answer):
    return answer.model_dump(mode="json", exclude_none=True)


async def _elicit(context, question):
    session, message = context.session, question["message"]
    if "url" in question:
        return _plain(await session.elicit_url(message, question["url"], "1", context.request_id))
    schema = question["requestedSchema"]
    return _plain(await session.elicit_form(message, schema, context.request_id))


async def _count(call):
    for done in (0, 50, 100):
        await call.context.session.report_progress(done, 100, f"{done} by {call.credential}")
        await asyncio.sleep(0.02)
    return "counted"


async def _list_prompts(_context, _params):
    return types.ListPromptsResult(
        prompts=[types.Prompt(name=name, description=name) for name in PROMPTS]
    )


async def _list_resources(_context, _params):
    resource = types.Resource(uri="test://static-text", name="Text", description="Some text.")
    return types.ListResourcesResult(resources=[resource])


async def _list_templates(_context, _params):
    template = types.ResourceTemplate(uri_template="test://template/{id}/data", name="Data")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def _complete(_context, params):
    return types.CompleteResult(completion=types.Completion(values=[f"{params.argument.value}is"]))
