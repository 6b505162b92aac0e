"""Statements that the ORM compiles once, for those that every tool call and message runs.

Building and compiling a query takes many times longer than running it. Only the SQL is kept
here, never a row, and the queryset stays its one definition.
"""

import re
from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from types import NoneType, SimpleNamespace
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import (
    BooleanField,
    CharField,
    DateField,
    Expression,
    F,
    Field,
    Func,
    Model,
    QuerySet,
    TextField,
    UUIDField,
    Value,
)
from django.db.models.base import ModelState
from django.db.models.query import get_related_populators
from django.db.models.signals import post_save
from django.db.models.sql import UpdateQuery

M = TypeVar("M", bound=Model)
# The rows, and their new values by field name.
Update = tuple[QuerySet[Any], dict[str, Any]]
# Takes SQL and its parameters.
Execute = Callable[[str, list[Any]], None]

PARSED_VALUES_KEPT = 32

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class _Placeholder(Expression):
    """Stands in the SQL for an argument, or for a part of one."""

    def __init__(self, position: int, part: Callable[[Any], Any], field: Field) -> None:
        super().__init__(field)
        self.position, self.part = position, part

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]

    def filled(self, arguments: tuple[Any, ...], connection: Any) -> Any:
        return self.output_field.get_db_prep_value(self.part(arguments[self.position]), connection)


def _placeholder_for(position: int, argument: Any) -> Any:
    if isinstance(argument, Enum):
        return argument
    if isinstance(argument, list):
        fields = (Value(each).output_field for each in argument)
        return [_Placeholder(position, itemgetter(at), field) for at, field in enumerate(fields)]
    if not isinstance(argument, Model):
        return _Placeholder(position, lambda whole: whole, Value(argument).output_field)
    # Keys only: a query that branched on anything else would keep its first caller's branch.
    meta = argument._meta
    keys = {each.attname: each.target_field for each in meta.fields if each.is_relation}  # type: ignore[attr-defined]
    keys["pk"] = meta.pk
    placeholders = {
        name: _Placeholder(position, attrgetter(name), key) for name, key in keys.items()
    }
    if name := getattr(argument, "PREPARED_BY", None):
        placeholders[name] = getattr(argument, name)
    return SimpleNamespace(**placeholders)


def _shape(argument: Any) -> Any:
    """What the SQL itself depends on."""
    if isinstance(argument, Enum):
        return argument
    if name := getattr(argument, "PREPARED_BY", None):
        return getattr(argument, name)
    return len(argument) if isinstance(argument, list) else None


class _Statement:
    def __init__(self, compiler: Any) -> None:
        self.sql, self.parameters = compiler.as_sql()
        if any(_DAY.match(str(each)) for each in self.parameters):
            raise TypeError("A prepared query must take the time as an argument.")

    def execute(self, cursor: Any, arguments: tuple[Any, ...], ending: str = "") -> None:
        parameters = [
            each.filled(arguments, cursor.db) if type(each) is _Placeholder else each
            for each in self.parameters
        ]
        cursor.execute(self.sql + ending, parameters)


class _Update(_Statement):
    def __init__(self, built: Update) -> None:
        queryset, values = built
        query: Any = queryset.query.chain(UpdateQuery)
        query.add_update_values(values)
        super().__init__(query.get_compiler(DEFAULT_DB_ALIAS))


class _Loader:
    """A model's `from_db` without its `__init__`, which costs more than the query."""

    def __init__(self, model: type[Model]) -> None:
        self.model = model

    def from_db(self, database: str, names: list[str], values: list[Any]) -> Model:
        row = object.__new__(self.model)
        row._state = ModelState()
        row._state.adding, row._state.db = False, database
        row.__dict__.update(zip(names, values, strict=True))
        return row


def _column_reader(converters: list[Any], column: Any, connection: Any) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        for convert in converters:
            value = convert(value, column, connection)
        return value

    # The same ids and times come again and again, and parsing them costs more than the query.
    is_immutable = isinstance(column.output_field, UUIDField | DateField | BooleanField)
    return lru_cache(PARSED_VALUES_KEPT)(read) if is_immutable else read


class _Select(_Statement):
    def __init__(self, queryset: QuerySet[Any]) -> None:
        compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        super().__init__(compiler)
        columns = [column for column, *_ in compiler.select]
        self.readers = [
            (at, _column_reader(converters, column, compiler.connection))
            for at, (converters, column) in compiler.get_converters(columns).items()
        ]
        self.model = _Loader(queryset.model)
        self.names = [columns[at].target.attname for at in compiler.klass_info["select_fields"]]
        self.related = get_related_populators(  # type: ignore[call-arg]
            compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS
        )
        relations: list[Any] = list(self.related)
        for relation in relations:
            relation.model_cls = _Loader(relation.model_cls)
            relations += relation.related_populators

    def instance(self, row: list[Any]) -> Any:
        for at, read in self.readers:
            row[at] = read(row[at])
        found = self.model.from_db(DEFAULT_DB_ALIAS, self.names, row[: len(self.names)])
        for relation in self.related:
            relation.populate(row, found)
        return found


class _Prepared:
    def __init__(self, build: Callable[..., Any], kind: Callable[[Any], _Statement]) -> None:
        self._build, self._kind = build, kind
        self._statements: dict[tuple[Any, ...], _Statement] = {}

    def _statement(self, arguments: tuple[Any, ...]) -> Any:
        shape = tuple(map(_shape, arguments))
        if shape not in self._statements:
            placeholders = [
                _placeholder_for(position, each) for position, each in enumerate(arguments)
            ]
            self._statements[shape] = self._kind(self._build(*placeholders))
        return self._statements[shape]


class prepared(_Prepared, Generic[M]):
    """Decorates a function that returns a queryset. Calling it then returns the rows.

    The function gets placeholders, which it may only pass to filters. It runs once for each length
    of a list (never empty), each member of an enum (which it gets as it is), and each value of the
    attribute that a model names in `PREPARED_BY`.
    """

    def __init__(self, build: Callable[..., QuerySet[M]]) -> None:
        super().__init__(build, _Select)

    def __call__(self, *arguments: Any) -> list[M]:
        select, connection = self._statement(arguments), connections[DEFAULT_DB_ALIAS]
        with connection.cursor() as cursor:
            select.execute(cursor, arguments)
            rows = cursor.fetchall()
        return [select.instance(list(row)) for row in rows]


class prepared_values(_Prepared):
    """Like `prepared`, for a `values_list` of text and integers. Returns tuples."""

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]) -> None:
        super().__init__(build, lambda rows: _Statement(rows.query.get_compiler(DEFAULT_DB_ALIAS)))

    def __call__(self, *arguments: Any) -> list[tuple[Any, ...]]:
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            self._statement(arguments).execute(cursor, arguments)
            return cursor.fetchall()


class prepared_update(_Prepared):
    """Like `prepared`, for an UPDATE. The function returns the queryset and the new values."""

    def __init__(self, build: Callable[..., Update]) -> None:
        super().__init__(build, _Update)

    def __call__(self, *arguments: Any) -> int:
        update, connection = self._statement(arguments), connections[DEFAULT_DB_ALIAS]
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            update.execute(cursor, arguments)
            return cursor.rowcount


class prepared_count(prepared_update):
    """Adds one to a field of a row, which locks that row, and returns the new value."""

    def __init__(self, model: type[Model], field: str) -> None:
        rows = model._default_manager
        super().__init__(lambda row: (rows.filter(pk=row.pk), {field: F(field) + 1}))
        self._field = field
        self._read = prepared_values(lambda row: rows.filter(pk=row.pk).values_list(field))

    def __call__(self, *row: Any) -> int:
        connection = connections[DEFAULT_DB_ALIAS]
        if not connection.features.can_return_columns_from_insert:  # SQLite before 3.35
            super().__call__(*row)
            return self._read(*row)[0][0]
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            self._statement(row).execute(cursor, row, f' RETURNING "{self._field}"')
            return cursor.fetchall()[0][0]


class _Exists(Func):
    """A compiled statement, with the SQL of an expression in the place of each blank."""

    output_field = BooleanField()

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        statement = self.extra["statement"]
        given = [compiler.compile(each) for each in self.get_source_expressions()]
        parts = [
            given[each.position] if type(each) is _Placeholder else ("%s", [each])
            for each in statement.parameters
        ]
        sql = statement.sql.replace("%%", "%%%%") % tuple(sql for sql, _ in parts)
        return f"EXISTS({sql})", [value for _, values in parts for value in values]


def prepared_exists(build: Callable[..., QuerySet[Any]]) -> Callable[..., Func]:
    """Decorates a function that returns a queryset. Calling it then gives `Exists` of that.

    The function runs once for each set of positional arguments. Keyword arguments are blanks for
    a key or an expression. `F` names a column of the outer query, and must stay out of subqueries.
    """

    @cache
    def compile_once(fixed: tuple[Any, ...], names: tuple[str, ...]) -> _Statement:
        blanks = {
            name: _Placeholder(at, lambda whole: whole, Field()) for at, name in enumerate(names)
        }
        query: Any = build(*fixed, **blanks).query.exists()
        # Names that Django never gives, so that none hides a table of the outer query.
        query.change_aliases({alias: f"prepared{at}" for at, alias in enumerate(query.alias_map)})
        return _Statement(query.get_compiler(DEFAULT_DB_ALIAS))

    return lambda *fixed, **values: _Exists(
        *values.values(), statement=compile_once(fixed, tuple(values))
    )


def _execute_now(sql: str, values: list[Any]) -> None:
    with transaction.mark_for_rollback_on_error(), connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, values)


def insert_row(row: Model, execute: Execute = _execute_now) -> None:
    """`save(force_insert=True)`, with no `pre_save` signal and without reading back a new key."""
    _write(*_insert_sql(type(row)), row, execute)


def update_row(row: Model, names: tuple[str, ...], execute: Execute = _execute_now) -> None:
    """`save(update_fields=names)`, with no `pre_save` signal."""
    _write(*_update_sql(type(row), names), row, execute)


def _write(sql: str, fields: list[Any], row: Model, execute: Execute) -> None:
    connection, is_new = connections[DEFAULT_DB_ALIAS], row._state.adding
    values = [
        value
        if type(value := vars(row).get(each.attname, ...)) in as_is
        else each.get_db_prep_save(each.pre_save(row, is_new), connection)
        for each, as_is in fields
    ]
    execute(sql, values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    post_save.send(type(row), instance=row, created=is_new, raw=False, using=DEFAULT_DB_ALIAS)


def _with_plain_types(fields: list[Any]) -> list[tuple[Any, set[type]]]:
    """Each field, with the types of value that Django would pass to the database unchanged."""
    plain: dict[type, type] = {CharField: str, TextField: str, BooleanField: bool}
    found = []
    for field in fields:
        types = {plain[type(field)]} if type(field) in plain else set()
        is_automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
        found.append((field, types | {NoneType} if field.null and not is_automatic else types))
    return found


@cache
def _insert_sql(model: type[Model]) -> tuple[str, list[Any]]:
    fields = [field for field in model._meta.fields if field is not model._meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    placeholders = ", ".join(["%s"] * len(fields))
    sql = f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({placeholders})'  # noqa: S608
    return sql, _with_plain_types(fields)


@cache
def _update_sql(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Any]]:
    meta = model._meta
    fields: list[Any] = [meta.get_field(name) for name in names]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    sql = f'UPDATE "{meta.db_table}" SET {changes} WHERE "{meta.pk.column}" = %s'  # noqa: S608
    return sql, _with_plain_types([*fields, meta.pk])
