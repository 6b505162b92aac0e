"""Anthropic Messages."""

from .request import Turn, images_of, offered, text_of
from .rules import require
from .steps import SIGNATURE

NAME = "anthropic"
PATH = r"/v1/messages"
KEY_HEADER, KEY_PREFIX = "x-api-key", ""
TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"
BAD_SCHEMA = "tools.{index}.custom.input_schema: {fault}"
TOO_LONG = "prompt is too long: {sent} tokens > {limit} maximum"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def read(body):
    require("max_tokens" in body, "max_tokens: Field required")
    turns = []
    for message in body["messages"]:
        blocks = message["content"]
        if isinstance(blocks, str):
            blocks = [{"type": "text", "text": blocks}]
        turn, results = Turn(message["role"]), []
        for block in blocks:
            if block["type"] == "text":
                require(block["text"].strip(), "text content blocks must be non-empty")
                turn.text += block["text"]
            elif block["type"] == "thinking":
                require(block["signature"] == SIGNATURE, "Invalid `signature` in `thinking` block")
            elif block["type"] == "tool_use":
                turn.calls.append((block["id"], block["name"], block["input"]))
            elif block["type"] == "image":
                turn.images += images_of([block])
            else:
                text, images = text_of(block["content"]), images_of(block["content"])
                require(not (images and block.get("is_error")), "An error must be all text.")
                results.append(Turn("tool", text, [], block["tool_use_id"], images))
        turns += results if results and not turn.text else [*results, turn]
    tools = [offered(tool, tool["input_schema"]) for tool in body.get("tools", [])]
    return text_of(body.get("system")), tools, turns


def error(failure):
    kind = ERROR_TYPES.get(failure.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": failure.message}}


def blocks(answer, words):
    if answer.thinking:
        yield (
            {"type": "thinking", "thinking": "", "signature": ""},
            [
                {"type": "thinking_delta", "thinking": answer.thinking},
                {"type": "signature_delta", "signature": SIGNATURE},
            ],
        )
    if answer.text:
        yield {"type": "text", "text": ""}, ({"type": "text_delta", "text": w} for w in words)
    for call in answer.calls:
        yield (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": {}},
            [{"type": "input_json_delta", "partial_json": half} for half in call.halves],
        )


def events(answer, words, request):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    billed = answer.billed(request)
    usage = {
        "input_tokens": billed.sent - billed.cache_read - billed.cache_write,
        "cache_read_input_tokens": billed.cache_read,
        "cache_creation_input_tokens": billed.cache_write,
        "output_tokens": 0,
    }
    message |= {"model": request.body["model"], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": message}
    for index, (block, deltas) in enumerate(blocks(answer, words)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if answer.at_output_limit else "tool_use" if answer.calls else "end_turn"
    reason = "refusal" if answer.filtered else reason
    usage = {"output_tokens": billed.written}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}
