"""Calls a second through Pinkfish's gateway and others, in front of one echo server.

    python -m benchmarks.gateway [--peers fastmcp contextforge] [--environments FOLDER]

It needs Linux and uv. docs/operators/performance.md gives the method.
"""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import aiohttp

from benchmarks.gateway_peers import contenders
from benchmarks.gateway_peers.contenders import Contender

CLIENTS = 16
WARM_UP_SECONDS = 1
MAX_CALLS = 1_000_000
GATEWAYS = {
    "pinkfish": contenders.pinkfish,
    "fastmcp": contenders.fastmcp,
    "contextforge": contenders.contextforge,
}


@dataclass(frozen=True)
class Round:
    per_second: float
    median_ms: float
    p99_ms: float
    cpu_ms: float  # of the gateway's process, for each call


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def call(session: aiohttp.ClientSession, target: Contender, number: int) -> None:
    text = f"call {number}"
    params = {"name": target.tool, "arguments": {"text": text}}
    message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
    async with session.post(target.url, json=message) as response:
        # A slow answer, such as the first, is the last of a stream of events.
        match json.loads((await response.read()).rpartition(b"data: ")[2]):
            case {"result": {"content": [{"text": echoed}]}} if echoed == text:
                return
            case other:
                raise RuntimeError(f"{target.url} answered {other}")


async def measure(target: Contender, seconds: float) -> Round:
    numbers, latencies = itertools.count(1), []

    async def client() -> None:
        while (sent := time.perf_counter()) < began + seconds and len(latencies) < MAX_CALLS:
            await call(session, target, next(numbers))
            latencies.append((time.perf_counter() - sent) * 1000)

    headers = {
        "Authorization": f"Bearer {target.token}",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2025-11-25",
    }
    async with aiohttp.ClientSession(headers=headers) as session:
        began, cpu_before = time.perf_counter(), cpu_seconds(target.pid)
        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        elapsed, cpu = time.perf_counter() - began, cpu_seconds(target.pid) - cpu_before
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    calls = len(latencies)
    return Round(calls / elapsed, percentiles[49], percentiles[98], cpu * 1000 / calls)


def compare(targets: dict[str, Contender], seconds: float, rounds: int) -> None:
    results: dict[str, list[Round]] = {name: [] for name in targets}
    for target in targets.values():
        # The first calls wait for imports.
        for _ in range(2):
            asyncio.run(measure(target, WARM_UP_SECONDS))
    # They take turns, so that a change in the machine's speed falls on all alike.
    for _ in range(rounds):
        for name, target in targets.items():
            results[name].append(asyncio.run(measure(target, seconds)))

    print("| | Calls a second | Median ms | p99 ms | CPU ms a call | Pinkfish ÷ this (range) |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, own in results.items():
        pairs = zip(results["pinkfish"], own, strict=True)
        ratios = [ours.per_second / theirs.per_second for ours, theirs in pairs]
        middle = Round(*map(statistics.median, zip(*map(astuple, own), strict=True)))
        print(
            f"| {name} | {middle.per_second:.0f} | {middle.median_ms:.0f} | {middle.p99_ms:.0f}"
            f" | {middle.cpu_ms:.2f}"
            f" | {statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f}) |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare Pinkfish's gateway with others.")
    parser.add_argument("--seconds", type=float, default=1, help="of each round")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--peers", nargs="*", choices=list(GATEWAYS)[1:], default=["fastmcp"])
    parser.add_argument("--environments", type=Path, help="keep the peers' installs in this folder")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        environments = (options.environments or scratch / "environments").resolve()
        echo = stack.enter_context(contenders.echo_server())
        targets = {}
        for name in ("pinkfish", *options.peers):
            (folder := scratch / name).mkdir()
            targets[name] = stack.enter_context(GATEWAYS[name](echo.url, folder, environments))
        targets["pinkfish, a tool that writes"] = replace(targets["pinkfish"], tool="echo_write")
        compare(targets | {"the echo server alone": echo}, options.seconds, options.rounds)


if __name__ == "__main__":
    main()
