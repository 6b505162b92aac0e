"""What a server says while it works on one request: its progress, and questions for a person."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from connections.client.endpoint import Endpoint, Json
from core.errors import Refused

MAX_CALL_ROUNDS = 10
MAX_QUESTIONS = 10
MAX_QUESTION_BYTES = 64 * 1024
MAX_MINUTES_TO_ANSWER = 10

ELICIT = "elicitation/create"
MODES = ("form", "url")
DECLINE, CANCEL = {"action": "decline"}, {"action": "cancel"}
NOBODY = "Nobody is there to answer."
NOT_IN_TIME = f"Nobody answered within {MAX_MINUTES_TO_ANSWER} minutes."


class Unanswered(Refused):
    """A server's question is declined without a person's word. The message says why."""


@dataclass(frozen=True)
class Listener:
    """Whom a request's progress and questions go to. Both are called on the outbound loop."""

    progress: Callable[[Json], None] | None = None
    # Takes the parameters of elicitations by key, and gives a result for each key.
    # May raise `Unanswered`.
    ask: Callable[[dict[str, Json]], Awaitable[dict[str, Json]]] | None = None
    modes: Collection[str] = ()
    person: str = ""  # tells apart the people who share a session


NO_LISTENER = Listener()


class Exchange:
    """One request, over all of its rounds."""

    def __init__(self, endpoint: Endpoint, listener: Listener) -> None:
        self.endpoint, self.listener = endpoint, listener
        # The request's time limit, which stands still while a person is asked.
        self.limit: asyncio.Timeout | None = None
        # For the caller: each question that was declined without a person's word.
        self.notices: list[str] = []
        self._rounds = 0
        self._turn: asyncio.Lock | None = None
        self._asking: dict[str, asyncio.Task[None]] = {}

    def report_progress(self, params: Json) -> None:
        if self.listener.progress and _is_number(params.get("progress")):
            told = {"progress": params["progress"]}
            if _is_number(params.get("total")):
                told["total"] = params["total"]
            if isinstance(params.get("message"), str):
                told["message"] = self.endpoint.quote(params["message"])
            self.listener.progress(told)

    async def answer(self, questions: dict[str, Json]) -> dict[str, Json]:
        """A result for each of these elicitations."""
        self._rounds += 1
        try:
            if self._rounds > MAX_CALL_ROUNDS or len(questions) > MAX_QUESTIONS:
                raise Unanswered("It asks too many questions.")
            for question in questions.values():
                self._check(question)
            self._turn = self._turn or asyncio.Lock()
            async with self._turn:
                answers = await self._ask(questions)
        except Unanswered as why:
            for question in list(questions.values())[:MAX_QUESTIONS]:
                self._note_declined(question, str(why))
            return dict.fromkeys(questions, DECLINE)
        return {key: _with_defaults(each, answers[key]) for key, each in questions.items()}

    def answer_later(self, request_id: Any, question: Json, post: Callable[[Json], None]) -> None:
        """Before 2026-07-28, a question is a request of the server's, and gets a reply."""

        async def reply() -> None:
            key, result = uuid.uuid4().hex, CANCEL
            try:
                result = (await self.answer({key: question}))[key]
            finally:
                post({"id": request_id, "result": result})

        name = repr(request_id)
        if name not in self._asking:
            self._asking[name] = asyncio.create_task(reply())
            self._asking[name].add_done_callback(lambda _: self._asking.pop(name))

    def withdraw(self, request_id: Any) -> None:
        if task := self._asking.get(repr(request_id)):
            task.cancel()

    async def close(self) -> None:
        """Withdraw the questions that are still open."""
        if tasks := list(self._asking.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _note_declined(self, question: Json, why: str) -> None:
        if len(self.notices) < MAX_QUESTIONS:
            asked = describe_question(self.endpoint, question)
            self.notices.append(f"{self.endpoint.name} asked {asked}, which was declined. {why}")

    def note_unplaced_question(self) -> None:
        notice = (
            f"{self.endpoint.name} asked a question while several calls were under way, without "
            "saying for which. It was declined. If this call needed it, make the call by itself."
        )
        if notice not in self.notices:
            self.notices.append(notice)

    def _check(self, question: Json) -> None:
        mode = question.get("mode", "form")
        if mode not in self.listener.modes:
            raise Unanswered("The caller cannot show it." if self.listener.modes else NOBODY)
        if len(json.dumps(question)) > MAX_QUESTION_BYTES:
            raise Unanswered(f"It is larger than the limit of {MAX_QUESTION_BYTES:,} bytes.")
        if mode == "url" and not link_host(question.get("url")):
            raise Unanswered("Its link is not a web address.")
        has_form = mode == "url" or _fields_of(question) is not None
        if not (has_form and isinstance(question.get("message"), str)):
            raise Unanswered("It is not valid MCP.")

    async def _ask(self, questions: dict[str, Json]) -> dict[str, Json]:
        assert self.listener.ask
        now, limit = asyncio.get_running_loop().time, self.limit
        if limit is None or limit.expired():
            raise Unanswered("The call has ended.")
        seconds_left = (limit.when() or 0) - now()
        limit.reschedule(None)
        try:
            async with asyncio.timeout(MAX_MINUTES_TO_ANSWER * 60):
                return await self.listener.ask(questions)
        except TimeoutError:
            raise Unanswered(NOT_IN_TIME) from None
        finally:
            # It has ended if the request was cancelled again while it withdrew its questions.
            with suppress(RuntimeError):
                limit.reschedule(now() + seconds_left)


def describe_question(endpoint: Endpoint, question: Json) -> str:
    link = f" ({endpoint.quote(question['url'])})" if link_host(question.get("url")) else ""
    return f'"{endpoint.quote(str(question.get("message", "")))}"{link}'


def link_host(url: Any) -> str:
    """The host that a browser would open, in ASCII. Empty unless `url` is a plain web address."""
    if not (isinstance(url, str) and url.isprintable()) or "\\" in url or " " in url:
        return ""
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("http", "https") and not {"@", "%"} & set(parts.netloc)
        return (parts.hostname or "").encode("idna").decode() if is_plain else ""
    except ValueError:
        return ""


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


def _fields_of(question: Json) -> dict[str, Json] | None:
    schema = question.get("requestedSchema")
    fields = schema.get("properties", {}) if isinstance(schema, dict) else None
    is_valid = isinstance(fields, dict) and all(isinstance(each, dict) for each in fields.values())
    return fields if is_valid else None


def _with_defaults(question: Json, answer: Json) -> Json:
    if answer["action"] != "accept" or question.get("mode") == "url":
        return {"action": answer["action"]}
    fields = _fields_of(question) or {}
    defaults = {name: each["default"] for name, each in fields.items() if "default" in each}
    return {"action": "accept", "content": defaults | (answer.get("content") or {})}
