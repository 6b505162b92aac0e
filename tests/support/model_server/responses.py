"""OpenAI Responses."""

from . import chat
from .request import Turn, images_of, offered, result_text, text_of
from .rules import require
from .steps import SIGNATURE

NAME = "responses"
PATH = r"/v1/responses"
KEY_HEADER, KEY_PREFIX = chat.KEY_HEADER, chat.KEY_PREFIX
TOOL_NAME, BAD_SCHEMA, error = chat.TOOL_NAME, chat.BAD_SCHEMA, chat.error
TOO_LONG = "Your input exceeds the context window of this model."


def read(body):
    instructions, turns = [body.get("instructions") or ""], []
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call":
            if not turns or turns[-1].role != "assistant":
                turns.append(Turn("assistant"))
            turns[-1].calls.append((item["call_id"], item["name"], item["arguments"]))
        elif kind == "function_call_output":
            output = item["output"]
            turns.append(Turn("tool", result_text(output), [], item["call_id"], images_of(output)))
        elif kind == "reasoning":
            require(item.get("encrypted_content") == SIGNATURE, "Invalid encrypted content.")
        elif item["role"] in ("system", "developer"):
            instructions.append(text_of(item["content"]))
        else:
            turns.append(
                Turn(item["role"], text_of(item["content"]), images=images_of(item["content"]))
            )
    tools = [offered(tool, tool["parameters"]) for tool in body.get("tools", [])]
    return "".join(instructions), tools, turns


def stream_error(failure):
    failed = {"code": failure.code or "server_error", "message": failure.message}
    response = {"id": "resp_1", "object": "response", "created_at": 1, "output": []}
    response |= {"model": "model", "status": "failed", "error": failed}
    return {"type": "response.failed", "sequence_number": 99, "response": response}


def events(answer, words, request):
    for number, event in enumerate(unnumbered(answer, words, request)):
        yield {**event, "sequence_number": number}


def unnumbered(answer, words, request):
    output = []
    response = {"id": "resp_1", "object": "response", "created_at": 1, "output": output}
    response |= {"model": request.body["model"], "status": "in_progress"}

    def event(kind, **fields):
        return {"type": f"response.{kind}", "output_index": len(output), **fields}

    def done(item):
        yield event("output_item.done", item=item)
        output.append(item)

    yield {"type": "response.created", "response": response}
    if answer.thinking:
        item = {"type": "reasoning", "id": "rs_1", "summary": []}
        yield event("output_item.added", item=item)
        yield from done({**item, "encrypted_content": SIGNATURE})
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "in_progress"}
    if answer.text:
        yield event("output_item.added", item={**item, "content": []})
    for word in words:
        yield event("output_text.delta", item_id="msg_1", content_index=0, delta=word, logprobs=[])
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        yield from done({**item, "status": "completed", "content": content})
    for index, call in enumerate(answer.calls):
        item = {"type": "function_call", "id": f"fc_{index}", "call_id": call.id, "name": call.name}
        yield event("output_item.added", item={**item, "arguments": ""})
        for half in call.halves:
            yield event("function_call_arguments.delta", item_id=item["id"], delta=half)
        yield from done({**item, "arguments": call.json, "status": "completed"})
    billed = answer.billed(request)
    response["usage"] = {
        "input_tokens": billed.sent,
        "input_tokens_details": {"cached_tokens": billed.cache_read},
        "output_tokens": billed.written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": billed.sent + billed.written,
    }
    response["status"] = "completed"
    if answer.at_output_limit or answer.filtered:
        reason = "content_filter" if answer.filtered else "max_output_tokens"
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    yield {"type": f"response.{response['status']}", "response": response}
