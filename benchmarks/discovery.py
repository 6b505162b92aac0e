"""Ranking quality and speed of tool discovery: python -m benchmarks.discovery DATA_FOLDER

Each subfolder holds `tools.jsonl` and a file of requests; see docs/contributors/ranking.md.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks import discovery_end_to_end
from tools.discovery.ranking.documents import Document, parameter_text
from tools.discovery.ranking.embedder import DEFAULT_MODEL, Embedder
from tools.discovery.ranking.index import Index, Match, make_query
from tools.discovery.ranking.vectors import Vector, add_to_trace

# Model-labelled: a model wrote these as requests that no software tool can serve.
OFF_TOPIC = Path(__file__).with_name("discovery_off_topic.txt").read_text().splitlines()
HISTORY_SIZE = 500


@dataclass(frozen=True)
class Request:
    text: str
    relevant: list[str]


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def read_tools(path: Path) -> list[Document]:
    return [
        Document(
            tool["id"],
            tool["name"],
            tool["description"],
            group=tool["server"],
            parameters=parameter_text(tool["input_schema"]),
        )
        for tool in read_lines(path)
    ]


def measure(
    label: str, index: Index, embedder: Embedder | None, requests: Sequence[Request], ids: list[str]
) -> None:
    def search(text: str) -> list[Match]:
        return index.search(make_query(text, embedder), ids, limit=5)

    results, seconds = [], []
    for request in requests:
        started = time.perf_counter()
        results.append(search(request.text))
        seconds.append(time.perf_counter() - started)
    hits = [
        statistics.mean(
            any(match.id in request.relevant for match in matches[:depth])
            for request, matches in zip(requests, results, strict=True)
        )
        for depth in (1, 5)
    ]
    print(
        f"  {label:<26}{100 * hits[0]:5.1f} /{100 * hits[1]:5.1f}"
        f"   on topic {confidence(results)}   off topic {confidence(list(map(search, OFF_TOPIC)))}"
        f"   {1000 * statistics.median(seconds):.1f} ms",
        flush=True,
    )


def confidence(results: list[list[Match]]) -> str:
    best = [matches[0].confidence if matches else 0 for matches in results]
    return f"{statistics.median(best):.2f} ({statistics.mean(c >= 0.5 for c in best):4.0%})"


def learn(history: Sequence[Request], embedder: Embedder) -> dict[str, list[Vector]]:
    """The traces of one member who made all of these requests."""
    traces: dict[str, Vector] = {}
    for request in history:
        vector = embedder.embed(request.text)
        for id_ in request.relevant:
            traces[id_] = add_to_trace(traces.get(id_), vector)
    return {id_: [trace] for id_, trace in traces.items()}


def run_set(folder: Path, requests_file: str, embedder: Embedder) -> None:
    tools = read_tools(folder / "tools.jsonl")
    ids = [tool.id for tool in tools]
    requests = [
        Request(row["request"], row["relevant"]) for row in read_lines(folder / requests_file)
    ]
    started = time.perf_counter()
    vectors = {tool.id: embedder.embed_document(tool) for tool in tools}
    embedded = time.perf_counter()
    index = Index(tools, vectors)
    print(
        f"{folder.name}: {len(tools)} tools, {len(requests)} requests;"
        f" embedded in {embedded - started:.1f} s,"
        f" indexed in {time.perf_counter() - embedded:.2f} s"
    )
    measure("lexical", index, None, requests, ids)
    measure("hybrid", index, embedder, requests, ids)
    if len(requests) >= 2 * HISTORY_SIZE:
        history, later = requests[:HISTORY_SIZE], requests[HISTORY_SIZE:]
        measure(f"last {len(later)}, no history", index, embedder, later, ids)
        index.set_traces(learn(history, embedder))
        measure(f"last {len(later)}, with history", index, embedder, later, ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--requests", default="dev.jsonl", help="each set's file of requests")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument(
        "--end-to-end", action="store_true", help="time the largest set through the database"
    )
    arguments = parser.parse_args()
    sets = sorted(path.parent for path in arguments.data_folder.glob("*/tools.jsonl"))
    if not sets:
        parser.error(f"no folder in {arguments.data_folder} has a tools.jsonl")
    if arguments.end_to_end:
        folder = max(sets, key=lambda each: len(read_lines(each / "tools.jsonl")))
        tools, requests = (
            read_lines(folder / name) for name in ("tools.jsonl", arguments.requests)
        )
        discovery_end_to_end.run(tools, requests, arguments.model)
        return
    embedder = Embedder(arguments.model)
    print("hit@1 / hit@5; the best match's median confidence (share at 0.5 or more); median time")
    for folder in sets:
        run_set(folder, arguments.requests, embedder)


if __name__ == "__main__":
    main()
