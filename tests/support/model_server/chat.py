"""OpenAI Chat Completions, which Ollama and the compatible servers speak too."""

from .request import Turn, images_of, offered, result_text, text_of
from .rules import require
from .steps import SIGNATURE

NAME = "chat"
PATH = r"(/openai)?/v1/chat/completions"
KEY_HEADER, KEY_PREFIX = "authorization", "Bearer "
TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"
BAD_SCHEMA = "Invalid schema for function '{name}': {fault}."
TOO_LONG = (
    "This model's maximum context length is {limit} tokens. "
    "However, your messages resulted in {sent} tokens."
)


def read(body):
    instructions, turns = [], []
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        if role in ("system", "developer"):
            instructions.append(text_of(content))
        elif role == "tool":
            require(not images_of(content), "Image URLs are only allowed for the role 'user'.")
            turns.append(Turn(role, result_text(content), result_of=message["tool_call_id"]))
        else:
            calls = [
                (call["id"], call["function"]["name"], call["function"]["arguments"])
                for call in message.get("tool_calls", [])
            ]
            turns.append(Turn(role, text_of(content), calls, images=images_of(content)))
    functions = [tool["function"] for tool in body.get("tools", [])]
    return "\n\n".join(instructions), [offered(f, f["parameters"]) for f in functions], turns


def error(failure):
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    return {"error": {"message": failure.message, "type": kind, "code": failure.code or None}}


def events(answer, words, request):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
    head["model"] = request.body["model"]

    def chunk(finish_reason=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant", content="")
    if answer.thinking and answer.reasoning_field == "reasoning_details":
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        for letter in answer.thinking:
            yield chunk(reasoning=letter, reasoning_details=[detail | {"text": letter}])
        yield chunk(reasoning_details=[detail | {"signature": SIGNATURE}])
    elif answer.thinking:
        yield chunk(reasoning_content=answer.thinking)
    for word in words:
        yield chunk(content=word)
    for index, call in enumerate(answer.calls):
        index = {"each": index, "zero": 0, "none": None}[answer.numbering]
        function = {"name": call.name, "arguments": ""}
        opening = {"index": index, "type": "function", "function": function}
        yield chunk(tool_calls=[{**opening, "id": call.id} if call.id else opening])
        for half in call.halves:
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    reason = "length" if answer.at_output_limit else "tool_calls" if answer.calls else "stop"
    yield chunk(answer.finish_reason or ("content_filter" if answer.filtered else reason))
    if request.body.get("stream_options", {}).get("include_usage"):
        billed = answer.billed(request)
        usage = {
            "prompt_tokens": billed.sent,
            "prompt_tokens_details": {"cached_tokens": billed.cache_read},
            "completion_tokens": billed.written,
            "total_tokens": billed.sent + billed.written,
            **answer.more_usage,
        }
        yield from [{**head, "choices": [], "usage": usage}] * answer.usage_chunks
    yield "[DONE]"
