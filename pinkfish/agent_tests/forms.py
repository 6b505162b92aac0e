"""A case as the text in its form's fields, and back."""

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, Self

from django.http import QueryDict

from agents.testing.cases import MAX_TEXT_LENGTH, Case, Sample, storable_text
from core.db.fields import storable
from core.errors import Refused

CHECKS = ("calls", "never_calls", "reply_contains")


class FileRow(NamedTuple):
    name: str
    text: str
    with_message: str = "1"


class SampleRow(NamedTuple):
    tool: str
    arguments: str
    result: str
    error: str = ""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        arguments = storable_text(sample.arguments) if sample.arguments else ""
        return cls(
            sample.tool, arguments, storable_text(sample.result, indent=2), "on" * sample.error
        )


@dataclass
class CaseForm:
    """Exactly what the page shows. Nothing else is stored."""

    name: str = ""
    messages: list[str] = field(default_factory=lambda: [""])
    files: list[FileRow] = field(default_factory=list)
    samples: list[SampleRow] = field(default_factory=list)
    # One on each line.
    calls: str = ""
    never_calls: str = ""
    reply_contains: str = ""

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls(
            case.name,
            case.messages,
            [FileRow(each.name, each.text, str(each.with_message)) for each in case.files],
            list(map(SampleRow.of, case.samples)),
            *("\n".join(" ".join(e.split()) for e in getattr(case, name)) for name in CHECKS),
        )

    @classmethod
    def posted(cls, data: QueryDict) -> Self:
        def texts(name: str) -> list[str]:
            return [storable(each).replace("\r\n", "\n") for each in data.getlist(name)]

        def rows(kind: str, shape: Any) -> list[Any]:
            columns = (texts(f"{kind}_{name}") for name in shape._fields)
            return [shape(*row) for row in zip_longest(*columns, fillvalue="") if any(row[:-1])]

        return cls(
            "".join(texts("name")).strip(),
            texts("message") or [""],
            rows("file", FileRow),
            rows("sample", SampleRow),
            *("\n".join(texts(name)) for name in CHECKS),
        )

    def read_case(self) -> Case:
        """Raises `Refused`."""
        message, *follow_ups = self.messages
        checks = {
            name: list(dict.fromkeys(filter(None, map(str.strip, getattr(self, name).split("\n")))))
            for name in CHECKS
        }
        general = Counter(row.tool.strip() for row in self.samples if not row.arguments.strip())
        results, by_call = {}, []
        for row in self.samples:
            tool, arguments, result = row.tool.strip(), _read_arguments(row), _read_json(row.result)
            if not tool:
                raise Refused("Name the tool of each sample.")
            if arguments or row.error or general[tool] > 1:
                sample = {"tool": tool, "arguments": arguments, "result": result}
                by_call.append(sample | {"error": bool(row.error)})
            else:
                results[tool] = result
        written: dict[str, Any] = {
            "name": self.name,
            "message": message,
            "follow_ups": follow_ups,
            **checks,
        }
        written |= {"files": [each._asdict() for each in self.files]}
        return Case.read(written | {"results": results, "results_by_call": by_call})


def _read_arguments(row: SampleRow) -> dict[str, Any]:
    arguments = _read_json(row.arguments.strip() or "{}")
    if not isinstance(arguments, dict):
        raise Refused(
            f"Write the arguments for {row.tool[:100]} as a JSON object of at most "
            f'{MAX_TEXT_LENGTH:,} characters, such as {{"id": 7}}, or leave them empty.'
        )
    return arguments


def _read_json(text: str) -> Any:
    """A JSON object or list. Any other text stays as it is."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
