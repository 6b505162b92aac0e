"""Chats under load: from the POST that sends a message to the words on the page's socket."""

import asyncio
import json
import os
import secrets
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.rig import MODES, Rig, running
from tests.support.model_server.crowd import CrowdModel
from tests.support.releases import RELEASES, program_of

CSRF = "b" * 32
WARM_UP_CHATS = 8
LONE_CHATS = 100
# How long all stream together, and how many are then stopped, one after another.
STREAM_SECONDS = 12
STOPS, SECONDS_BETWEEN_STOPS = 9, 0.27
PATIENCE_SECONDS = 240
CROWD_STARTS_AT_ONCE = 50
# It names no module of Pinkfish, since the release has them elsewhere.
OPEN_CHATS = """
import json
from django.apps import apps
from django.test import Client
member, agent = (apps.get_model(name).objects.get() for name in ("accounts.Member", "agents.Agent"))
start, client = member.conversations.create, Client()
client.force_login(member.user)
chats = [str(start(agent=agent, surface="chat").pk) for _ in range(COUNT)]
print(json.dumps({"session": client.cookies["sessionid"].value, "chats": chats}))
"""


@dataclass
class Chat:
    """One page: its socket, and when it was sent text."""

    number: int
    url: str
    browser: aiohttp.ClientSession
    socket: aiohttp.ClientWebSocketResponse
    sent_at: float = 0
    text_at: list[float] = field(default_factory=list)
    has_text: asyncio.Event = field(default_factory=asyncio.Event)
    words: int = 0  # in the finished reply

    def __post_init__(self) -> None:
        # From the start, or the server's pings would go unanswered.
        self._listening = asyncio.create_task(self._listen())

    async def post(self, action: str, **fields: str) -> None:
        headers = {"X-Submit-Token": secrets.token_hex(16)}
        async with self.browser.post(f"{self.url}/{action}/", data=fields, headers=headers) as sent:
            sent.raise_for_status()

    async def talk(self) -> None:
        self.sent_at = time.perf_counter()
        await asyncio.gather(self.post("send", message=f"Chat {self.number}"), self._listening)

    async def _listen(self) -> None:
        async for message in self.socket:
            if "word" in message.data:
                self.text_at.append(time.perf_counter())
                self.has_text.set()
            self._count_words(message.data)
            if self.text_at and '"busy": true' not in message.data:
                break

    def _count_words(self, message: str) -> None:
        if '"put"' in message and "firstword" in message:
            blocks = (patch.get("html", "") for patch in json.loads(message)["patches"])
            self.words = max(block.count("word") for block in blocks)


@asynccontextmanager
async def open_pages(rig: Rig, model: CrowdModel, count: int) -> AsyncIterator[list[Chat]]:
    """`count` pages with an empty chat each, after a few others have warmed every process up."""
    code = OPEN_CHATS.replace("COUNT", str(count + WARM_UP_CHATS))
    opened = json.loads(rig.install.command("shell", "--no-imports", "-c", code).stdout)
    headers = {"Cookie": f"sessionid={opened['session']}; csrftoken={CSRF}", "X-CSRFToken": CSRF}
    connector, few = aiohttp.TCPConnector(limit=0), asyncio.Semaphore(8)

    async def open_page(number: int, chat: str) -> Chat:
        web = rig.webs[number % len(rig.webs)].url
        async with few:
            socket = await browser.ws_connect(f"{web}/ws/chat/{chat}/1/", origin=web)
            await socket.receive()
        return Chat(number, f"{web}/chat/{chat}", browser, socket)

    server = await model.start()
    async with aiohttp.ClientSession(headers=headers, connector=connector) as browser:
        pages = await asyncio.gather(*(open_page(*each) for each in enumerate(opened["chats"])))
        model.is_ending = True
        await asyncio.gather(*(page.talk() for page in pages[count:]))
        yield pages[:count]
    server.close()


async def _stream_together(
    rig: Rig, model: CrowdModel, count: int, at_once: int = 0
) -> dict[str, Any]:
    starting = asyncio.Semaphore(at_once or count)

    async def talk(chat: Chat) -> None:
        async with starting:
            talking = asyncio.create_task(chat.talk())
            talking.add_done_callback(lambda _: chat.has_text.set())
            await chat.has_text.wait()
        await talking

    async with open_pages(rig, model, count) as chats, asyncio.timeout(PATIENCE_SECONDS):
        model.is_ending, used = False, [processor_seconds(rig)]
        talks = asyncio.gather(*map(talk, chats), return_exceptions=True)
        for chat in chats:
            await chat.has_text.wait()
        all_began, words = time.perf_counter(), sum(model.words.values())
        used.append(processor_seconds(rig))
        await asyncio.sleep(STREAM_SECONDS)
        used.append(processor_seconds(rig))
        words, stops_began = sum(model.words.values()) - words, time.perf_counter()
        stopped = chats[:: count // STOPS][:STOPS]
        stops = await asyncio.gather(*(_stop(model, *each) for each in enumerate(stopped)))
        model.is_ending = True
        errors = await talks
    whole = [
        chat
        for chat, error in zip(chats, errors, strict=True)
        if not error and (chat in stopped or chat.words == model.words[chat.number])
    ]
    gaps = [
        (at, later - at)
        for chat in chats
        for at, later in pairwise(chat.text_at)
        if at < stops_began
    ]
    first_words = [chat.text_at[0] - chat.sent_at for chat in chats if chat.text_at]
    return {
        "failed": count - len(whole),
        "median first word, s": statistics.median(first_words),
        "slowest first word, s": max(first_words),
        "longest silence, s": max(gap for _, gap in gaps),
        "longest silence once all have begun, s": max(gap for at, gap in gaps if at > all_began),
        "median Stop to the model, s": statistics.median(stops),
        "processor a chat until all have begun, ms": (used[1] - used[0]) / count * 1000,
        "processor a streamed word, ms": (used[2] - used[1]) / words * 1000,
        "most memory, MB": peak_megabytes(rig),
    }


async def _stop(model: CrowdModel, turn: int, chat: Chat) -> float:
    await asyncio.sleep(turn * SECONDS_BETWEEN_STOPS)
    began = time.perf_counter()
    await chat.post("stop")
    while chat.number not in model.hung_up_at:
        await asyncio.sleep(0.02)
    return model.hung_up_at[chat.number] - began


async def _one_at_a_time(rig: Rig, model: CrowdModel, count: int) -> dict[str, Any]:
    async with open_pages(rig, model, count) as chats:
        before = processor_seconds(rig)
        for chat in chats:
            await chat.talk()
        used = processor_seconds(rig) - before
    return {
        "median first word, ms": statistics.median(c.text_at[0] - c.sent_at for c in chats) * 1000,
        "processor a one-word chat, ms": used / count * 1000,
    }


def _measure(work: Any, mode: str, count: int, release: str = "") -> dict[str, Any]:
    model = CrowdModel()
    with running(mode, model=model, program=program_of(release) if release else None) as rig:
        figures: dict[str, Any] = asyncio.run(work(rig, model, count))
    return figures


def _beside_release(work: Any, mode: str, count: int) -> dict[str, Any]:
    now, then = _measure(work, mode, count), _measure(work, mode, count, RELEASES[-1])
    return {
        name: f"{figure:.3g} against the release's {then[name]:.3g}"
        + (f", ratio {figure / then[name]:.3f}" if then[name] else "")
        for name, figure in now.items()
    }


def burst(mode: str, count: int | None) -> dict[str, Any]:
    """200 chats send in the same instant, here and on the release."""
    return _beside_release(_stream_together, mode, count or 200)


def crowd(mode: str, count: int | None) -> dict[str, Any]:
    """500 chats come to stream at once. They start as fast as they get their first words."""
    figures = _measure(partial(_stream_together, at_once=CROWD_STARTS_AT_ONCE), mode, count or 500)
    return {name: round(figure, 3) for name, figure in figures.items()}


def lone(mode: str, count: int | None) -> dict[str, Any]:
    """Chats of one word, one after another, here and on the release."""
    return _beside_release(_one_at_a_time, mode, count or LONE_CHATS)


def modes(_mode: str, count: int | None) -> dict[str, Any]:
    """Where the processor time of 200 chats of one word goes, in each mode."""
    return {mode: _measure(_all_at_once, mode, count or 200) for mode in MODES}


async def _all_at_once(rig: Rig, model: CrowdModel, count: int) -> dict[str, Any]:
    async with open_pages(rig, model, 2 * count) as chats:
        # The first burst opens the database's connections.
        await asyncio.gather(*(chat.talk() for chat in chats[:count]))
        before, began = processor_by_part(rig), time.perf_counter()
        await asyncio.gather(*(chat.talk() for chat in chats[count:]))
        after, seconds = processor_by_part(rig), time.perf_counter() - began
    used = {f"{part}, ms a chat": (after[part] - before[part]) / count * 1000 for part in after}
    return {name: round(figure, 1) for name, figure in (used | {"seconds": seconds}).items()}


def processor_seconds(rig: Rig) -> float:
    return sum(processor_by_part(rig).values())


def processor_by_part(rig: Rig) -> dict[str, float]:
    """Seconds used by Pinkfish's processes, and by PostgreSQL and Redis if it has them."""
    others = [each for each in rig.install.processes if each not in rig.webs]
    pids: dict[str, list[Any]] = {"serve": [each.child.pid for each in rig.webs]}
    if rig.postgres and rig.redis:
        postgres = (Path(rig.postgres.folder) / "data/postmaster.pid").read_text().split()[0]
        sessions = Path(f"/proc/{postgres}/task/{postgres}/children").read_text().split()
        pids["workers and beat"] = [each.child.pid for each in others]
        pids |= {"PostgreSQL": [postgres, *sessions], "Redis": [rig.redis.process.pid]}
    return {part: sum(map(_seconds_used, each)) for part, each in pids.items()}


def _seconds_used(pid: int) -> float:
    # Its own time as user and in the system, and that of its children that have ended.
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(rig: Rig) -> float:
    statuses = (
        Path(f"/proc/{each.child.pid}/status").read_text() for each in rig.install.processes
    )
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000
