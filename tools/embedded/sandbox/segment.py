"""Running one segment of a script: up to its next tool call, or its end.

No worker is held during a tool call, however long that takes or waits.
"""

import asyncio
import base64
import re
import zlib
from dataclasses import dataclass
from typing import Any

import pydantic_monty as monty

from tools.embedded.sandbox import workers
from tools.embedded.sandbox.script import Answer, ScriptState, UnsupportedValue, to_plain_json

MAX_OUTPUT_CHARACTERS = 100_000
MAX_DUMP_BYTES = 25_000_000
MAX_SLEEP_SECONDS = 30
MAX_ERROR_CHARACTERS = 3_000

CALL_TOOL = "call_tool"
_TAKES_AWAITABLES = re.compile(r"\b(gather|create_task|wait_for)\s*\(")


@dataclass(frozen=True)
class AtToolCall:
    """The script has stopped at a tool call, which its `ScriptState` now describes."""

    by_plain_name: bool


@dataclass(frozen=True)
class Finished:
    result: Any


@dataclass(frozen=True)
class Failed:
    error: str


Outcome = AtToolCall | Finished | Failed


class ScriptSegment:
    def __init__(
        self, code: str, script: ScriptState, values: dict[str, Any] | None = None
    ) -> None:
        self.code, self.values, self.script = code, values, script
        self.printed = [script.output]
        self.output_left = MAX_OUTPUT_CHARACTERS - len(script.output)

    async def run(self, member_id: object, answer: Answer | None) -> Outcome:
        """Start the script, or go on from the call that gets `answer`."""
        self.task = asyncio.ensure_future(self._run_in_worker(member_id, answer))
        try:
            outcome = await self.task
        except asyncio.CancelledError:
            if self.output_left >= 0:
                raise
        self.script.output = "".join(self.printed)
        if self.output_left < 0:
            return Failed(f"The script printed more than {MAX_OUTPUT_CHARACTERS:,} characters.")
        return outcome

    def _print(self, _stream: str, text: str) -> None:
        if self.output_left >= 0:
            self.printed.append(text[: self.output_left])
            self.output_left -= len(text)
            if self.output_left < 0:
                # Raising here would not stop the interpreter.
                self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    async def _run_in_worker(self, member_id: object, answer: Answer | None) -> Outcome:
        try:
            async with workers.worker(member_id) as session:
                return await self._run_until_stop(
                    session, await self._start_or_resume(session, answer)
                )
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            return Failed(_error_message(error))
        except monty.MontyError as error:
            return Failed(f"The sandbox ended the script. {error}"[:MAX_ERROR_CHARACTERS])
        except UnsupportedValue as error:
            return Failed(str(error))
        except TimeoutError:
            return Failed("Too many scripts are running. Try again shortly.")

    async def _start_or_resume(
        self, session: monty.AsyncMontySession, answer: Answer | None
    ) -> Any:
        if answer is None:
            return await session.feed_start(
                self.code, inputs=self.values, print_callback=self._print
            )
        dump = await asyncio.to_thread(_unpack, self.script.dump)
        return await self._resume_with(
            await session.load_snapshot(dump, print_callback=self._print), answer
        )

    async def _run_until_stop(self, session: monty.AsyncMontySession, stop: Any) -> Outcome:
        while not isinstance(stop, monty.MontyComplete):
            if isinstance(stop, monty.AsyncFutureSnapshot):
                answers = self.script.answers
                stop = await stop.resume(
                    {each: _resume_value(answers.pop(str(each))) for each in stop.pending_call_ids}
                )
            elif isinstance(stop, monty.AsyncNameLookupSnapshot):
                stop = await stop.resume()
            elif stop.function_name in ("time.sleep", "asyncio.sleep"):
                self.script.seconds_slept += stop.args[0]
                if self.script.seconds_slept > MAX_SLEEP_SECONDS:
                    return Failed(f"A script may sleep for {MAX_SLEEP_SECONDS} seconds in all.")
                await asyncio.sleep(stop.args[0])
                stop = await stop.resume({"return_value": None})
            elif stop.is_os_function:
                stop = await stop.resume_not_handled()
            else:
                try:
                    return await self._save_at_call(stop)
                except UnsupportedValue as error:
                    stop = await self._resume_with(stop, {"error": str(error)})
        result = stop.output
        if result is None:
            result = await session.feed_run(_RESULT_VARIABLE, print_callback=self._print)
        return Finished(await asyncio.to_thread(to_plain_json, result, "The result"))

    async def _save_at_call(self, call: monty.AsyncFunctionSnapshot) -> Outcome:
        name = str(call.function_name)
        given = await asyncio.to_thread(to_plain_json, [call.args, call.kwargs], "An argument")
        self.script.tool, self.script.arguments = _parse_tool_call(name, *given)
        dump = await asyncio.to_thread(call.dump)
        if len(dump) > MAX_DUMP_BYTES:
            return Failed(f"A script may hold {MAX_DUMP_BYTES // 10**6} MB when it calls a tool.")
        self.script.dump = await asyncio.to_thread(_pack, dump)
        return AtToolCall(by_plain_name=name != CALL_TOOL)

    async def _resume_with(self, call: Any, answer: Answer) -> Any:
        """With a future if the script expects one, so that `await` is optional."""
        before = self.code.encode()[: call.position.start].rstrip(b"( \t\n")
        awaited = call.allow_eager_await or re.search(rb"\bawait\Z", before[-6:])
        gathered = "asyncio" in self.code and _TAKES_AWAITABLES.search(self.code)
        if "undefined" not in answer and (awaited or gathered):
            self.script.answers[str(call.call_id)] = answer
            return await call.resume({"future": ...})
        return await call.resume(_resume_value(answer))


_RESULT_VARIABLE = "try:\n    result\nexcept NameError:\n    result = None\nresult"


def _parse_tool_call(
    function: str, given: list[Any], named: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The tool and arguments of `call_tool(name, {…})`, `a_tool({…})` or either with keywords."""
    if function != CALL_TOOL:
        tool = function
    else:
        tool = given.pop(0) if given else named.pop("name", None)
        given = given or [named.pop("arguments", None)]
    arguments = given[0] if given and given[0] is not None else {}
    if not isinstance(tool, str) or not isinstance(arguments, dict) or len(given) > 1:
        raise UnsupportedValue(
            f"{function}() is not a function that takes these arguments. "
            'A tool is called as call_tool("its name", {"argument": value}).'
        )
    return tool, arguments | named


def _resume_value(answer: Answer) -> Any:
    if "undefined" in answer:
        return {"exception": NameError(f"name '{answer['undefined']}' is not defined")}
    if "error" in answer:
        return {"exception": RuntimeError(answer["error"])}
    return {"return_value": answer["value"]}


def _error_message(error: monty.MontyRuntimeError | monty.MontySyntaxError) -> str:
    message = error.display("type-msg")
    if message.startswith("TimeoutError: feed time limit"):
        message = f"The script computed for more than {workers.MAX_COMPUTE_SECONDS:g} seconds."
    elif message.startswith("MemoryError") and "memory limit" in message:
        message = f"The script needed more than {workers.MAX_MEMORY_BYTES // 10**6} MB of memory."
    elif "cannot suspend in this synchronous context" in message:
        message = "A tool cannot be called from map() or a sort key. Use a loop or a comprehension."
    frames = error.traceback()
    return message[:MAX_ERROR_CHARACTERS] + (f" (line {frames[-1].line})" if frames else "")


def _pack(dump: bytes) -> str:
    return base64.b64encode(zlib.compress(dump, 1)).decode()


def _unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))
