"""One turn of a language model. This is slow to import, so import it where it is used."""

import asyncio
import random
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace

import httpx2
from pydantic_ai import direct
from pydantic_ai.messages import (
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)

from agents.llm import transcript
from agents.llm.context_window import BYTES_PER_TOKEN, frame_size
from agents.llm.failures import (
    Failure,
    PromptTooLong,
    RequestRejected,
    SchemaRejected,
    SignatureRejected,
    TransientFailure,
    UnusableReply,
    classify_error,
    find_picture_refusal,
    find_reply_failure,
    is_silence,
)
from agents.llm.messages import (
    CallResult,
    Message,
    ModelError,
    ModelSettings,
    PicturesRefused,
    Reply,
    Retrying,
    TextDelta,
    ToolOffer,
    TurnEvent,
    Usage,
    UserMessage,
    has_pictures,
)
from agents.llm.ollama import is_blind_on_ollama, with_ollama_context_size
from agents.llm.prompt import MIN_HISTORY_BYTES, RetryAdjustments, build_prompt
from agents.llm.providers import closing_responses

BACKOFF_SECONDS = (0.5, 1, 2, 4)
# Most rate limits are per minute, so the pauses for one add up to that.
RATE_LIMIT_FACTOR = 8
MAX_RETRY_AFTER_SECONDS = 60
CHECK_SECONDS = 60
CHECK_REPLY_CHARACTERS = 200

AT_OUTPUT_LIMIT = "\n\n[The reply was cut off at the model's output limit.]"
CHECK_TOOL = ToolOffer("get_test_word", "", "Returns the test word.", {})


async def stream_turn(
    settings: ModelSettings,
    instructions: str,
    history: Sequence[Message],
    tools: Sequence[ToolOffer],
    tries: list[Usage],
) -> AsyncGenerator[TurnEvent, None]:
    """Yield text as it comes and then the whole reply, or raise ModelError.

    The reply is never empty, and none of its calls was cut off. However the turn ends, `tries`
    gets the usage of each request that the provider may charge for.
    """
    request = _Request(settings, instructions, history, tools, tries)
    request.recall_history_limit()
    while True:
        async with aclosing(request.send()) as events:
            async for event in events:
                if isinstance(event, Failure):
                    failure = event
                else:
                    yield event
        if isinstance(event, Reply):
            return
        seconds = request.prepare_retry(failure)
        yield Retrying(failure.reason)
        await asyncio.sleep(seconds)


async def check_model(settings: ModelSettings) -> str:
    """Have the model call a tool and answer from its result, with no retries.

    Returns the answer, or raises ModelError.
    """
    asked = UserMessage(f"Call the tool {CHECK_TOOL.name}, then reply with the word it returns.")
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            first = await _ask_once(settings, [asked], "")
            if not first.calls:
                raise ModelError(
                    "The model did not call the tool that it was asked to call, so agents could "
                    f"not use theirs. It answered: “{first.text.strip()[:CHECK_REPLY_CHARACTERS]}”"
                )
            history: list[Message] = [asked, first]
            history += [CallResult(call, "OK") for call in first.calls]
            second = await _ask_once(settings, history, "It failed after a tool's result. ")
    except TimeoutError:
        raise ModelError(f"The model did not answer within {CHECK_SECONDS} seconds.") from None
    if not second.text.strip():
        raise ModelError("The model called the tool again instead of answering from its result.")
    return second.text.strip()[:CHECK_REPLY_CHARACTERS]


async def _ask_once(settings: ModelSettings, history: Sequence[Message], lead: str) -> Reply:
    *_, outcome = [event async for event in _Request(settings, "", history, [CHECK_TOOL]).send()]
    if isinstance(outcome, Failure):
        raise ModelError(lead + outcome.reason)
    assert isinstance(outcome, Reply)
    return outcome


@dataclass
class _Request:
    """The request for one turn, and what the failures so far have changed about it."""

    settings: ModelSettings
    instructions: str
    history: Sequence[Message]
    tools: Sequence[ToolOffer]
    tries: list[Usage] = field(default_factory=list)
    adjustments: RetryAdjustments = field(default_factory=RetryAdjustments)
    backoff: list[float] = field(default_factory=lambda: list(BACKOFF_SECONDS))
    unusable_replies: int = 0
    sent_history_bytes: int = 0
    sent_pictures: bool = False
    history_limit: tuple[str, int] | None = None

    @property
    def model_key(self) -> str:
        return f"{self.settings.provider} {self.settings.model} {self.settings.context_tokens}"

    def recall_history_limit(self) -> None:
        """Start from the size that worked earlier in this conversation, with the same model."""
        limits = (each.history_limit for each in reversed(self.history) if isinstance(each, Reply))
        model, size = next(filter(None, limits), ("", 0))
        if model == self.model_key:
            self.adjustments = replace(self.adjustments, history_bytes=size)
            self.history_limit = model, size

    async def send(self) -> AsyncGenerator[TurnEvent | Failure, None]:
        """Ends with a reply or a failure. That is yielded, as an SDK's error may hold the key."""
        try:
            settings = await with_ollama_context_size(self.settings)
            if has_pictures(self.history) and await is_blind_on_ollama(settings):
                raise PicturesRefused("Ollama says that this model cannot see.", is_lasting=True)
        except httpx2.TransportError as error:
            yield classify_error(error, self.settings, [])
            return
        # In a thread, so that importing an SDK or fitting a long history stalls no other stream.
        prompt = await asyncio.to_thread(
            build_prompt, settings, self.instructions, self.history, self.tools, self.adjustments
        )
        self.sent_history_bytes = prompt.history_bytes
        self.sent_pictures = prompt.has_pictures
        stream, failure, is_free = None, None, False
        try:
            async with (
                closing_responses(),
                direct.model_request_stream(
                    prompt.model,
                    prompt.messages,
                    model_request_parameters=prompt.parameters,
                    instrument=False,
                ) as stream,
            ):
                async for event in stream:
                    match event:
                        case (
                            PartStartEvent(part=TextPart(content=text))
                            | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                        ) if text:
                            yield TextDelta(text)
            response = stream.get()
            reply = transcript.to_reply(response, self.history, prompt.aliases, prompt.origin)
        except Exception as error:
            failure = classify_error(error, settings, prompt.offered)
            is_free = stream is None and not is_silence(error)
        finally:
            if not is_free:
                self.tries.append(self._measure(stream.get() if stream else ModelResponse([])))
        if failure:
            yield failure
            return
        reply = replace(reply, history_limit=self.history_limit)
        if failure := find_reply_failure(response, settings):
            yield failure
        elif response.finish_reason == "length":
            yield TextDelta(AT_OUTPUT_LIMIT)
            yield replace(reply, text=reply.text + AT_OUTPUT_LIMIT, is_cut_off=True)
        else:
            yield reply

    def _measure(self, response: ModelResponse) -> Usage:
        told = response.usage
        cached = told.cache_read_tokens, told.cache_write_tokens
        if response.finish_reason and told.input_tokens:
            return Usage(told.input_tokens, told.output_tokens, *cached)
        sent = self.sent_history_bytes + frame_size(self.instructions, self.tools)
        parts = (getattr(each, "args", getattr(each, "content", "")) for each in response.parts)
        written = sum(len(str(each)) for each in parts)
        return Usage(
            told.input_tokens or min(sent // BYTES_PER_TOKEN, self.settings.context_size),
            max(told.output_tokens, written // BYTES_PER_TOKEN),
            *cached,
            is_estimate=True,
        )

    def prepare_retry(self, failure: Failure) -> float:
        """Adjust the request and return the seconds to wait, or raise ModelError to give up."""
        so_far = self.adjustments
        if self.sent_pictures and (refusal := find_picture_refusal(failure)):
            raise refusal
        match failure:
            case TransientFailure() if self.backoff:
                return _seconds_to_wait(failure, self.backoff.pop(0))
            # Each try may cost a long wait, hence the larger steps.
            case TransientFailure(may_be_size=True) if self._shorten_history(4):
                return _seconds_to_wait(failure, 0)
            case UnusableReply() if self.unusable_replies < failure.retries:
                self.unusable_replies += 1
                self.adjustments = replace(so_far, notice=failure.notice)
            case SchemaRejected() if failure.alias not in so_far.described:
                self.adjustments = replace(so_far, described=so_far.described | {failure.alias})
            case SignatureRejected() if not so_far.unsigned:
                self.adjustments = replace(so_far, unsigned=True)
            # Servers have countless ways to say "too long". Sending less finds out.
            case RequestRejected() if self._shorten_history(2):
                self.history_limit = self.model_key, self.adjustments.history_bytes or 0
            case PromptTooLong():
                raise ModelError(
                    "Even a short conversation is too long for the model beside the agent's "
                    "instructions and tools. Select fewer tools, or choose a model with a larger "
                    f"context. {failure.answer}"
                )
            case _:
                raise ModelError(failure.reason)
        return 0

    def _shorten_history(self, divisor: int) -> bool:
        """False if it is as short as it can be."""
        size = min(
            self.sent_history_bytes, self.adjustments.history_bytes or self.sent_history_bytes
        )
        if size < 2 * MIN_HISTORY_BYTES:
            return False
        shorter = max(size // divisor, MIN_HISTORY_BYTES)
        self.adjustments = replace(self.adjustments, history_bytes=shorter)
        return True


def _seconds_to_wait(failure: TransientFailure, backoff: float) -> float:
    if failure.retry_after is None:
        backoff *= RATE_LIMIT_FACTOR if failure.is_rate_limit else 1
        return backoff * random.uniform(0.75, 1.25)  # noqa: S311 (jitter needs no secrecy)
    if failure.retry_after > MAX_RETRY_AFTER_SECONDS:
        raise ModelError(f"{failure.reason} Try again in {failure.retry_after:.0f} seconds.")
    return failure.retry_after
