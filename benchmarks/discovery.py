"""Ranking quality and speed of tool discovery: python -m benchmarks.discovery DATA_FOLDER

Each subfolder holds `tools.jsonl` and a file of requests; see docs/contributors/ranking.md.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest.mock import patch

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from numpy.typing import NDArray

from benchmarks import discovery_end_to_end
from tools.discovery.ranking.documents import Document, parameter_text
from tools.discovery.ranking.embedder import DEFAULT_MODEL, Embedder, readings_of
from tools.discovery.ranking.index import Index, Match, make_query
from tools.discovery.ranking.lexical import LexicalIndex, split_identifier
from tools.discovery.ranking.vectors import Vector, add_to_trace, normalize

# Model-labelled: a model wrote these as requests that no software tool can serve.
OFF_TOPIC = Path(__file__).with_name("discovery_off_topic.txt").read_text().splitlines()
HISTORY_SIZE = 500
# The server of tools that name none.
MEANINGLESS_NAME = "Bench"
BM25_WEIGHTS = (0.01, 0.02, 0.03, 0.04, 0.05)
# Pinkfish's readings of a document, and the peer's.
READINGS = ("whole", "description", "title", "plain")
SETTINGS = [
    (readings, weight)
    for count in range(1, len(READINGS) + 1)
    for readings in combinations(READINGS, count)
    for weight in BM25_WEIGHTS
]
FOLDS = 5

# A row for each request: whether a relevant tool came first, and among the first five.
Hits = NDArray[np.float64]


class DataSet:
    def __init__(self, folder: Path, requests_file: str) -> None:
        self.name = folder.name
        self.tools = [
            tool | {"server": tool["server"] or MEANINGLESS_NAME}
            for tool in read_lines(folder / "tools.jsonl")
        ]
        self.documents = [
            Document(
                tool["id"],
                tool["name"],
                tool["description"],
                group=tool["server"],
                parameters=parameter_text(tool["input_schema"]),
            )
            for tool in self.tools
        ]
        self.requests = read_lines(folder / requests_file)
        self.texts: list[str] = [request["request"] for request in self.requests]
        # The steps of one task resemble each other, so they are resampled and held out together.
        tasks = [str(each.get("task", each["request"])) for each in self.requests]
        self.tasks = np.unique(tasks, return_inverse=True)[1]

    def hits(self, rankings: Iterable[Sequence[str]]) -> Hits:
        rows = [
            [not set(ids[:depth]).isdisjoint(request["relevant"]) for depth in (1, 5)]
            for request, ids in zip(self.requests, rankings, strict=True)
        ]
        return np.array(rows, dtype=float)


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def plain_reading(document: Document) -> str:
    return f"{split_identifier(document.name)}: {document.description}"


def rank_plainly(data: DataSet, embedder: Embedder) -> Hits:
    """The peer: 0.7 of the cosine and 0.3 of BM25, each min-max scaled. It reads no server."""
    documents = [replace(each, group="") for each in data.documents]
    vectors = np.array([embedder.embed(plain_reading(each)) for each in documents])
    words, everything = LexicalIndex(documents), np.ones(len(documents), dtype=bool)

    def scaled(scores: NDArray[Any]) -> NDArray[Any]:
        return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1))

    def rank(text: str) -> list[str]:
        bm25 = words.score(make_query(text, None).terms, everything).bm25
        scores = 0.7 * scaled(vectors @ embedder.embed(text)) + 0.3 * scaled(bm25)
        return [documents[row].id for row in np.argsort(-scores, kind="stable")[:5]]

    return data.hits(map(rank, data.texts))


def rank_by_each_setting(data: DataSet, embedder: Embedder) -> Iterator[Hits]:
    """As `Index` ranks without history, but for all requests at once."""
    texts = [[*readings_of(each), plain_reading(each)] for each in data.documents]
    embedded = np.array([list(map(embedder.embed, each)) for each in texts])
    requests = np.array(list(map(embedder.embed, data.texts)))
    words, everything = LexicalIndex(data.documents), np.ones(len(texts), dtype=bool)
    bm25 = np.array([words.score(make_query(e, None).terms, everything).bm25 for e in data.texts])
    for readings, weight in SETTINGS:
        vectors = normalize(embedded[:, list(map(READINGS.index, readings))].sum(axis=1))
        best = np.argsort(-(requests @ vectors.T + weight * bm25), kind="stable")[:, :5]
        yield data.hits([data.documents[row].id for row in rows] for rows in best)


def search(index: Index, embedder: Embedder | None, texts: Sequence[str]) -> list[list[Match]]:
    return [index.search(make_query(text, embedder), limit=5) for text in texts]


def rank(data: DataSet, index: Index, embedder: Embedder | None) -> Hits:
    return data.hits([match.id for match in found] for found in search(index, embedder, data.texts))


def report(label: str, hits: Hits, note: str = "") -> None:
    first, five = 100 * hits.mean(axis=0)
    print(f"  {label:<26}{first:5.1f} /{five:5.1f}   {note}", flush=True)


def lead_over(peer: Hits, hits: Hits, data: DataSet) -> str:
    """The paired difference in points, with its 95% bootstrap interval."""
    sizes = np.bincount(data.tasks)
    draws = np.random.default_rng(0).integers(len(sizes), size=(2_000, len(sizes)))
    leads = []
    for gains in 100 * (hits - peer).T:
        means = np.bincount(data.tasks, gains)[draws].sum(axis=1) / sizes[draws].sum(axis=1)
        low, high = np.percentile(means, [2.5, 97.5])
        leads.append(f"{gains.mean():+.1f} ({low:+.1f} to {high:+.1f})")
    return " / ".join(leads)


def confident_shares(data: DataSet, index: Index, embedder: Embedder | None) -> str:
    on, off = (
        statistics.mean(
            bool(found) and found[0].confidence >= 0.5 for found in search(index, embedder, texts)
        )
        for texts in (data.texts, OFF_TOPIC)
    )
    return f"confident of {on:.0%}, and of {off:.0%} off topic"


def learn(history: Sequence[dict[str, Any]], embedder: Embedder) -> dict[str, list[Vector]]:
    """The traces of one member who made all of these requests."""
    traces: dict[str, Vector] = {}
    for request in history:
        vector = embedder.embed(request["request"])
        for id_ in request["relevant"]:
            traces[id_] = add_to_trace(traces.get(id_), vector)
    return {id_: [trace] for id_, trace in traces.items()}


@dataclass(frozen=True)
class Trial:
    data: DataSet
    peer: Hits
    by_setting: NDArray[np.float64]  # the hits for each of SETTINGS


def measure(data: DataSet, embedder: Embedder) -> Trial:
    started = time.process_time()
    index = Index(data.documents, {e.id: embedder.embed_document(e) for e in data.documents})
    print(
        f"{data.name}: {len(data.tools)} tools, {len(data.texts)} requests;"
        f" indexed in {time.process_time() - started:.1f} s of CPU"
    )
    peer, hybrid = rank_plainly(data, embedder), rank(data, index, embedder)
    report("plain hybrid, the peer", peer)
    report("lexical", rank(data, index, None), confident_shares(data, index, None))
    report("hybrid", hybrid, confident_shares(data, index, embedder))
    hits = data.hits(discovery_end_to_end.rank(data.name, data.tools, data.texts))
    report("hybrid, at the gateway", hits, lead_over(peer, hits, data))
    if (later := len(data.texts) - HISTORY_SIZE) >= HISTORY_SIZE:
        report(f"last {later}, no history", hybrid[HISTORY_SIZE:])
        index.set_traces(learn(data.requests[:HISTORY_SIZE], embedder))
        report(f"last {later}, with history", rank(data, index, embedder)[HISTORY_SIZE:])
    return Trial(data, peer, np.array(list(rank_by_each_setting(data, embedder))))


def cross_validate(trials: Sequence[Trial]) -> None:
    """Rank each fold with the one setting that has the most hits in the other folds of all sets."""

    def best_without(fold: int) -> int:
        kept = (each.by_setting[:, each.data.tasks % FOLDS != fold] for each in trials)
        return int(np.sum([hits.sum(axis=(1, 2)) for hits in kept], axis=0).argmax())

    chosen = np.array([best_without(fold) for fold in range(FOLDS)])
    print("Out of fold, with the settings", *(SETTINGS[each] for each in chosen))
    for trial in trials:
        tasks = trial.data.tasks
        hits = trial.by_setting[chosen[tasks % FOLDS], np.arange(len(tasks))]
        report(trial.data.name, hits, lead_over(trial.peer, hits, trial.data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--requests", default="dev.jsonl", help="each set's file of requests")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument(
        "--end-to-end", action="store_true", help="time the largest set through the database"
    )
    arguments = parser.parse_args()
    folders = sorted(path.parent for path in arguments.data_folder.glob("*/tools.jsonl"))
    if not folders:
        parser.error(f"no folder in {arguments.data_folder} has a tools.jsonl")
    sets = [DataSet(folder, arguments.requests) for folder in folders]
    with discovery_end_to_end.new_install(arguments.model) as embedder:
        if arguments.end_to_end:
            largest = max(sets, key=lambda each: len(each.tools))
            discovery_end_to_end.time_requests(largest.tools, largest.requests)
            return
        print("hit@1 / hit@5 in percent, and the lead over the peer with its 95% interval")
        # Each text is needed many times, and nothing below times a search.
        with patch.object(embedder, "embed", cache(embedder.embed)):
            cross_validate([measure(each, embedder) for each in sets])


if __name__ == "__main__":
    main()
