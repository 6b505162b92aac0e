"""What a call may read as a table or a picture, and running its SQL and charts."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from core.db.fields import storable
from core.processes import ProcessFailed, run_capped
from tools.artifacts import MAX_ARTIFACT_BYTES, NAMES_ARTIFACT
from tools.calls.context import Call, ToolError
from tools.catalog import find_tool
from tools.embedded.call_files import find_artifact, visible_artifacts
from tools.files.reading import is_picture, page_images
from tools.files.writing.formats import Rows, make_file
from tools.models import ToolCall
from tools.resources.access import filter_by_name, find_resource, reachable_resources
from tools.resources.datastore.records import dump_records, import_notice
from tools.resources.datastore.rows import KEY
from tools.resources.models import Kind
from tools.tables.json_rows import read_answer
from tools.tables.sql import Source, answer_query

MAX_SECONDS = 120
MAX_MEMORY_BYTES = 1_000_000_000

CHART = "data-analysis_chart"
DATASTORE_PREFIX = "datastore:"
_CSV_START = re.compile(r"[^\n{[|]*[,;\t][^\n]*\n.")

TableName = Annotated[str, Field(min_length=1, max_length=400, json_schema_extra=NAMES_ARTIFACT)]
# A name, several names, or the rows themselves.
TableArgument = str | list[Any]


@dataclass(frozen=True)
class Answer:
    path: Path  # as `json_rows.write_answer` writes it
    count: int
    tables: dict[str, Any]  # each one's rows, columns and notes

    def rows(self) -> Iterator[list[Any]]:
        """The header, and then each row."""
        with self.path.open("rb") as file:
            answer = read_answer(file)
            assert answer
            yield answer[0]
            yield from answer[2]


def run_analysis(call: Call, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a capped process. `what` names the work in an error."""
    check = call.context.supervisor.check
    try:
        return run_capped(
            function, *arguments, seconds=MAX_SECONDS, memory_bytes=MAX_MEMORY_BYTES, check=check
        )
    except ProcessFailed as failure:
        raise ToolError(f"The {what} was stopped. {failure}") from None


@contextmanager
def run_query(
    call: Call, sql: str, tables: Mapping[str, TableArgument], chosen: frozenset[str] = frozenset()
) -> Iterator[Answer]:
    """The whole answer, which can be read until the block ends."""
    with tempfile.TemporaryDirectory(prefix="pinkfish-") as scratch:
        finders = {name: _SourceFinder(call, Path(scratch)) for name in tables}
        sources = {storable(name): finders[name].find(each) for name, each in tables.items()}
        path = Path(scratch, "answer.json")
        arguments = storable(sql), sources, set(chosen), path, MAX_ARTIFACT_BYTES
        found = run_analysis(call, "query", answer_query, *arguments)
        for name, finder in finders.items():
            if finder.notes:
                described = found["tables"][storable(name)]
                described["notes"] = [*finder.notes, *described.get("notes", ())]
        yield Answer(path, found["count"], found["tables"])


@contextmanager
def read_table(call: Call, name: str) -> Iterator[Answer]:
    """All of the table that `name` stands for."""
    with run_query(call, "FROM rows", {"rows": name}) as answer:
        yield answer


def make_call_file(
    call: Call, name: str, text: str | None, rows: Rows | str | Mapping[str, Rows | str] | None
) -> tuple[bytes, str]:
    """As `make_file`, with the tables and pictures of the call's scope, by their names."""
    with ExitStack() as answers:

        def rows_of(given: Rows | str) -> Iterator[list[Any]] | Rows:
            if not isinstance(given, str):
                return given
            return _checked(call, answers.enter_context(read_table(call, given)).rows())

        if isinstance(rows, Mapping):
            return make_file(name, text, sheets={x: rows_of(each) for x, each in rows.items()})
        table = None if rows is None else rows_of(rows)
        return make_file(name, text, table, find_picture=partial(_find_picture, call))


def _checked(call: Call, rows: Iterator[list[Any]]) -> Iterator[list[Any]]:
    for row in rows:
        call.context.supervisor.check()
        yield row


def _find_picture(call: Call, name: str) -> bytes:
    """An artifact of this scope, and nothing else: no file or address is read."""
    if "://" in name or name.startswith(("/", "data:")):
        raise ToolError(
            f'The picture "{name[:200]}" must be an artifact of this chat, by its name or id.'
        )
    artifact = find_artifact(call, name.removeprefix("artifact:").removeprefix("./"))
    if not is_picture(artifact.name, artifact.media_type):
        raise ToolError(f'"{artifact.name}" is not a picture.')
    # A file that a server sent is named for its tool.
    if artifact.call and artifact.call.name == CHART and not artifact.name.startswith(CHART):
        return artifact.read()
    # Anything else is decoded in a capped process, and comes back as a plain JPEG.
    check = call.context.supervisor.check
    return page_images(artifact.name, artifact.read(), artifact.media_type, check=check)[0].content


class _SourceFinder:
    """Copies what a table's argument names into files that the capped process can read."""

    def __init__(self, call: Call, folder: Path) -> None:
        self.call, self.folder = call, Path(tempfile.mkdtemp(dir=folder))
        self.notes: list[str] = []
        self._count = 0

    def find(self, given: TableArgument) -> list[Source]:
        names = [given] if isinstance(given, str) else given
        if names and all(isinstance(each, str) for each in names):
            return [x for each in dict.fromkeys(names) for x in self._named(storable(each).strip())]
        return self._results("the rows", [given], "")

    def _named(self, wanted: str) -> list[Source]:
        """An artifact, or else a tool's results, or else a datastore."""
        if wanted.startswith(DATASTORE_PREFIX):
            return [self._datastore(wanted.removeprefix(DATASTORE_PREFIX))]
        name, part = wanted, ""
        if "#" in wanted and not visible_artifacts(self.call).filter(name__iexact=wanted).exists():
            name, _, part = wanted.rpartition("#")
        try:
            artifact = find_artifact(self.call, name)
        except ToolError:
            if calls := self._calls_of(name):
                return self._results(name, map(_value, calls), part)
            if filter_by_name(reachable_resources(self.call.context), name):
                return [self._datastore(name)]
            raise ToolError(
                f'There is no table "{name[:200]}" here. Name an artifact or attachment, '
                f"a tool that has answered in this chat, or {DATASTORE_PREFIX}<slug>."
            ) from None
        made_by = artifact.call
        if made_by and made_by.wire_result and artifact.name == f"{made_by.name}.txt":
            # A long result. Each page has this name, so the name means all of them.
            calls = [] if name == str(artifact.pk) else self._calls_of(made_by.name)
            return self._results(name, map(_value, calls or [made_by.pk]), part)
        with artifact.file.open("rb") as stored, (path := self._new_path()).open("wb") as copy:
            shutil.copyfileobj(stored, copy)
        return [Source("file", path, artifact.name, part, artifact.encoding)]

    def _calls_of(self, tool: str) -> list[Any]:
        """The ids of its calls in the latest job that has any. A repeated call counts once."""
        context = self.call.context
        answered = ToolCall.objects.filter(
            job__in=[context.job, *context.supervisor.earlier_jobs()],
            member=context.member,
            name=tool,
            wire_result__isnull=False,
        ).order_by("created_at")
        calls = list(answered.values_list("job", "arguments", "status", "pk"))
        latest = [each for each in calls if each[0] == calls[-1][0]]
        by_arguments: dict[str, Any] = {}
        for _, arguments, status, pk in latest:
            key = json.dumps(arguments, sort_keys=True, ensure_ascii=False)
            is_whole = status == ToolCall.Status.SUCCEEDED
            by_arguments[key] = pk if is_whole else by_arguments.get(key)
        if failed := [key for key, pk in by_arguments.items() if pk is None]:
            self.notes.append(f"Rows may be missing: {tool} failed for {', '.join(failed)[:300]}.")
        if len(latest) < len(calls):
            self.notes.append(f"What {tool} answered for earlier messages is not included.")
        return list(filter(None, by_arguments.values()))

    def _results(self, name: str, values: Iterable[Any], part: str) -> list[Source]:
        """One that is CSV text is read as a file."""
        path, sources = self._new_path(), []
        with path.open("w") as file:
            for value in values:
                if isinstance(value, str) and _CSV_START.match(value):
                    (own := self._new_path()).write_text(storable(value), encoding="utf-8")
                    sources.append(Source("file", own, f"{name}.csv"))
                else:
                    file.write(json.dumps(value) + "\n")
        return [*sources, Source("results", path, name, part)]

    def _datastore(self, name: str) -> Source:
        context = self.call.context
        if context.on_samples:
            raise ToolError("This is a test, which reads no datastore, and there is no sample.")
        datastore = find_resource(context, Kind.DATASTORE, name)
        # SQL must not be a way around what an admin has set on reading records.
        reading = find_tool(context, "datastore_filter")
        if reading is None or reading.needs_approval:
            raise ToolError(
                "A datastore can be a table only where datastore_filter runs without approval."
            )
        dump_records(datastore, path := self._new_path(), context.supervisor.check)
        self.notes += filter(None, [import_notice(datastore)])
        return Source("records", path, datastore.slug, columns=[KEY, *datastore.columns])

    def _new_path(self) -> Path:
        self._count += 1
        return self.folder / str(self._count)


def _value(call_id: Any) -> Any:
    result = ToolCall.objects.only("wire_result").get(pk=call_id).result
    if isinstance(value := result.value, str) and len(result.content) > 1:
        # Some servers give a list as a block for each item.
        with suppress(ValueError, KeyError):
            return [json.loads(block["text"]) for block in result.content]
    return value
