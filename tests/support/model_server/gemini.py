"""The Gemini API's streamGenerateContent."""

from .request import Turn, image, offered, text_of
from .steps import SIGNATURE

NAME = "gemini"
PATH = r"/v1beta/models/[^/]+:streamGenerateContent"
KEY_HEADER, KEY_PREFIX = "x-goog-api-key", ""
TOOL_NAME = r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}"
BAD_SCHEMA = "* GenerateContentRequest.tools[0].function_declarations[{index}].parameters: {fault}"
TOO_LONG = "The input token count ({sent}) exceeds the maximum number of tokens allowed ({limit})."
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def read(body):
    turns = []
    for content in body["contents"]:
        turn, results = Turn("assistant" if content["role"] == "model" else "user"), []
        for part in content["parts"]:
            if call := part.get("functionCall"):
                turn.calls.append((call.get("id"), call["name"], call.get("args", {})))
            elif result := part.get("functionResponse"):
                [text] = result["response"].values()
                images = [inline_image(each) for each in result.get("parts", [])]
                results.append(Turn("tool", str(text), [], result.get("id"), images))
            elif "inlineData" in part or "inline_data" in part:
                turn.images.append(inline_image(part))
            elif not part.get("thought"):
                turn.text += part["text"]
        turns += results if results and not turn.text else [*results, turn]
    # Google reads a field under either of its spellings.
    tools = [
        offered(tool, tool.get("parametersJsonSchema") or tool["parameters_json_schema"])
        for group in body.get("tools", [])
        for tool in group["functionDeclarations"]
    ]
    return text_of(body.get("systemInstruction", {}).get("parts")), tools, turns


def inline_image(part):
    blob = part.get("inlineData") or part["inline_data"]
    return image(blob.get("mimeType") or blob["mime_type"], blob["data"])


def error(failure):
    status = STATUSES.get(failure.status, "INTERNAL")
    return {"error": {"code": failure.status, "message": failure.message, "status": status}}


def events(answer, words, request):
    def chunk(*parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        return {"candidates": [candidate], "modelVersion": "gemini", "responseId": "1"}

    if answer.thinking:
        yield chunk({"text": answer.thinking, "thought": True})
    for word in words:
        yield chunk({"text": word})
    parts = [{"functionCall": {"name": c.name, "args": c.arguments}} for c in answer.calls]
    parts = parts or [{"text": ""}]
    if answer.thinking:
        parts[0]["thoughtSignature"] = SIGNATURE
    billed = answer.billed(request)
    sent, written = billed.sent, billed.written
    usage = {"promptTokenCount": sent, "candidatesTokenCount": written}
    if billed.cache_read:
        usage["cachedContentTokenCount"] = billed.cache_read
    reason = "MAX_TOKENS" if answer.at_output_limit else "SAFETY" if answer.filtered else "STOP"
    last = chunk(*parts, finishReason=answer.finish_reason or reason)
    yield {**last, "usageMetadata": {**usage, "totalTokenCount": sent + written}}
