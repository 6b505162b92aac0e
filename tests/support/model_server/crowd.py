"""A stand-in for a thousand Chat Completions streams at once, which costs no thread for each."""

import asyncio
import json
import re
import time
from contextlib import suppress

from tests.support.ports import free_port

SECONDS_A_WORD = 0.1


def word_number(number):
    """Paragraphs of 60 words, with a full stop after every 12 and one in 40 bold."""
    word = "firstword" if number == 0 else "**word**" if number % 40 == 0 else "word"
    gap = "" if number == 0 else "\n\n" if number % 60 == 0 else " "
    return gap + word + "." * (number % 12 == 11)


class CrowdModel:
    """Streams to each message "Chat N" at once, ten words a second, until `is_ending` is set."""

    key = "sk-crowd"

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.is_ending = False
        # By the chat's number.
        self.words, self.hung_up_at = {}, {}

    async def start(self):
        return await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=2048)

    async def _serve(self, reader, writer):
        number = streaming = None
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(re.search(rb"(?i)length: (\d+)", head)[1]))
                number = int(re.findall(rb"Chat (\d+)", body)[-1])
                streaming = asyncio.create_task(self._stream(number, writer))
        if streaming and streaming.cancel():
            self.hung_up_at[number] = time.perf_counter()
        writer.close()

    async def _stream(self, number, writer):
        def event(delta, finish_reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
            return frame(json.dumps(chunk | {"choices": [choice]}))

        def frame(data):
            return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data.encode())

        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
        writer.write(head + b"Transfer-Encoding: chunked\r\n\r\n")
        began, count = time.perf_counter(), 0
        while not (count and self.is_ending):
            writer.write(event({"content": word_number(count)}))
            self.words[number] = count = count + 1
            if not self.is_ending:
                await asyncio.sleep(began + count * SECONDS_A_WORD - time.perf_counter())
        writer.write(event({}, "stop") + frame("[DONE]") + b"0\r\n\r\n")
