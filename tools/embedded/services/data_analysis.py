import json
import tempfile
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from tools.calls.context import Call, ToolError
from tools.calls.summaries import MAX_INLINE_CHARACTERS
from tools.embedded.analysis import Answer, TableName, read_table, run_analysis, run_query
from tools.embedded.call_files import keep_file
from tools.embedded.service import Service
from tools.files.writing.formats import Rows
from tools.tables.charts import draw_chart
from tools.tables.json_rows import find_records

MAX_SQL_CHARACTERS = 50_000
MAX_TABLES = 20
MAX_CHART_ROWS = 20_000
# Of a large answer.
SHOWN_ROWS = 20

service = Service(
    "data-analysis",
    "Data Analysis",
    "Query whole tables with SQL, and draw charts.",
    locked=True,
)


@service.tool("Query Tables", read_only=True)
def query(
    call: Call,
    sql: Annotated[str, Field(min_length=1, max_length=MAX_SQL_CHARACTERS)],
    tables: Annotated[
        dict[str, TableName | list[TableName] | Rows] | None,
        Field(
            max_length=MAX_TABLES,
            description='Such as {"orders": "orders.csv"}. A value is an artifact '
            '("book.xlsx#Sheet"), a tool\'s name for all the pages it gave, or "datastore:slug".',
        ),
    ] = None,
    numbers: Literal["point", "comma"] | None = None,
    dates: Literal["day", "month"] | None = None,
) -> dict[str, Any]:
    """Count, sum, filter or join whole tables with one DuckDB SQL SELECT: spreadsheets, CSV, tool
    results and datastores. A large answer becomes an artifact."""
    with run_query(call, sql, tables or {}, frozenset(filter(None, [numbers, dates]))) as answer:
        if answer.path.stat().st_size < 4 * MAX_INLINE_CHARACTERS:
            columns, *rows = answer.rows()
            whole = {"columns": columns, "rows": rows, "rowCount": answer.count}
            for tables_shown in (answer.tables, _without_columns(answer.tables)):
                if _fits(result := whole | {"tables": tables_shown}):
                    return result
        return _large_answer(call, answer)


def _large_answer(call: Call, answer: Answer) -> dict[str, Any]:
    columns, *rows = islice(answer.rows(), SHOWN_ROWS + 1)
    name = f"answer-{call.record.pk.hex[:6]}.json"
    result = {
        "columns": columns,
        # Not `rows`, so that no script or step can take the first ones for all.
        "firstRows": rows,
        "rowCount": answer.count,
        "artifact": keep_file(call, name, answer.path.read_bytes(), "application/json"),
        "note": f'All {answer.count:,} rows are in "{name}". Give that name as a table, '
        "or as the rows of a chart or of a file to write.",
        "tables": _without_columns(answer.tables),
    }
    while rows and not _fits(result):
        rows.pop()
    return result


def _without_columns(tables: dict[str, Any]) -> dict[str, Any]:
    return {
        name: {key: value for key, value in table.items() if key != "columns"}
        for name, table in tables.items()
    }


def _fits(result: dict[str, Any]) -> bool:
    return len(json.dumps(result, ensure_ascii=False)) <= MAX_INLINE_CHARACTERS


@service.tool("Draw a Chart", idempotent=True)
def chart(
    call: Call,
    name: Annotated[str, Field(min_length=1, max_length=190)],
    spec: Annotated[dict[str, Any], Field(description="Vega-Lite, without data.")],
    rows: Annotated[Rows | TableName | None, Field(description="Objects, or an artifact.")] = None,
) -> dict[str, Any]:
    """Draw a chart or graph as a PNG artifact, which the person sees. In a .docx or .pptx, show it
    with ![title](name.png)."""
    records = None if rows is None else _records(call, rows)
    with tempfile.TemporaryDirectory(prefix="pinkfish-") as scratch:
        run_analysis(call, "chart", draw_chart, spec, records, picture := Path(scratch, "chart"))
        name = name.strip() + ("" if name.strip().lower().endswith(".png") else ".png")
        return keep_file(call, name, picture.read_bytes(), "image/png")


def _records(call: Call, rows: list[Any] | str) -> list[dict[str, Any]]:
    if isinstance(rows, str):
        with read_table(call, rows) as answer:
            rows = list(islice(answer.rows(), MAX_CHART_ROWS + 2))
    elif rows and isinstance(rows[0], list) and not all(isinstance(x, str) for x in rows[0]):
        raise ToolError("Rows that are lists start with their header: the query's `columns`.")
    records, _ = find_records(rows)
    if len(records) > MAX_CHART_ROWS:
        raise ToolError(f"A chart takes {MAX_CHART_ROWS:,} rows. Sum them up with a query first.")
    return records
