"""Work out from source what a module's own statements have asked of libraries, as it loaded."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from nbdag.backends.function.setters import (
    bodies_run_by,
    has_arguments,
    named_by,
    own_function,
    own_nodes,
)
from nbdag.runtime import digests

#: These are matched against all that stands before a call's parenthesis.
_RUNS_SQL = re.compile(r"\.(execute(many|script)?|exec_driver_sql|sql|query)$")
_QUERIES = re.compile(
    r"\b(execute|exec_driver_sql|fetch(one|all|many|df|numpy|_df|_arrow_table)|scalars?|toPandas"
    r"|read_(sql|database|gbq)\w*|(sql|query|table)\(.*\)\.(all|collect|count|df|first|one\w*|pl))$"
)
_LOADS = re.compile(r"\b(read_(?!text|bytes)\w+|arrow|collect|df|pl|to_(df|pandas|\w*table))$")
_DELETES = re.compile(r"\b(os\.remove|rmtree|unlink|drop_all)$")
#: And these against each statement of SQL.
_IS_SQL = re.compile(
    r"(?im)^[ \t]*(select|with\s+\w+\s+as|from|pragma|(insert|delete)\s+(from|into|or)"
    r"|(create|drop|alter)\s+(\w+\s+){0,3}(table|view|index|schema)|update\s+\S+\s+set)\b"
)
_VIEW = re.compile(r"(?i)\bcreate\s+(\w+\s+){0,3}(view|trigger)\b|\bdelete\s+from\b")
_SOURCE = re.compile(r"(?i)\b(?:from|join)\s+(?!(?:range|generate_series|unnest)\()([\w.\"'`\[]+)")
_NEW_TABLE = re.compile(r"(?i)\bcreate\s+(?:\w+\s+){0,3}?table\s+(?!if\b)(\w+)")
_CHANGES = re.compile(
    r"(?im)^[ \t]*(delete\s+from|drop\s+table|insert\s+into|truncate|update\s+\S+\s+set"
    r"|create\s+or\s+replace\s+table\s+\S+\s*\()"
)
_EMPTIES = re.compile(r"(?i)\s*(delete|drop|truncate|create)")  # of the changes
_IN_MEMORY = re.compile(r"(\w+:///)?:memory:|sqlite://")
_DEFAULT_CONNECTION = {"duckdb.execute", "duckdb.query", "duckdb.sql"}


class Work(NamedTuple):
    """That of one statement, with the project's functions that it calls."""

    calls: set[str]
    values: set[str]  # the calls whose results it uses
    texts: set[str]  # with `*` for a part that is not known

    def add(self, other: Work) -> None:
        for own, more in zip(self, other, strict=True):
            own |= more

    def sql(self) -> list[str]:
        return [each for text in self.texts for each in text.split(";") if _IS_SQL.search(each)]

    def sources(self) -> set[str]:
        """The tables that its SQL reads."""
        return {name for s in self.sql() if not _VIEW.search(s) for name in _SOURCE.findall(s)}

    def new_tables(self) -> set[str]:
        return {name for each in self.sql() for name in _NEW_TABLE.findall(each)}

    def is_query(self) -> bool:
        """Whether it gets rows from a database, or has them put in a table or a cursor."""
        commands = self.calls - self.values
        is_command = any(map(_RUNS_SQL.search, commands)) and bool(self.sources())
        return is_command or any(map(_QUERIES.search, self.values))

    def loads_rows(self) -> bool:
        """As a lazy scan does not."""
        return self.is_query() or any(map(_LOADS.search, self.values))

    def fills_default_connection(self) -> bool:
        """Whether it makes a table in DuckDB's own database, which outlasts the module."""
        makes = (re.search(r"(?i)\bcreate\s+table\b", each) for each in self.sql())
        return self.uses_default_connection() and any(makes)

    def opens_memory_database(self) -> bool:
        connects = any(call.endswith(("connect", "create_engine")) for call in self.calls)
        is_named = any(map(_IN_MEMORY.fullmatch, self.texts))
        return (connects and is_named) or self.fills_default_connection()

    def changes_tables(self) -> bool:
        is_by_method = self.commits() or any(call.endswith(".to_sql") for call in self.calls)
        return is_by_method or bool(self._changes() or self.new_tables())

    def commits(self) -> bool:
        return any(call.endswith(".commit") for call in self.calls)

    def uses_default_connection(self) -> bool:
        return bool(self.calls & _DEFAULT_CONNECTION)

    def words(self) -> set[str]:
        return {word for text in self.texts for word in re.findall(r"\w+", text.lower())}

    def is_unrepeatable(self) -> bool:
        """Whether running it again could undo or double what has been written since."""
        methods = {call.rpartition(".")[2] for call in self.calls}
        return (
            bool(self._changes())
            or any(map(_DELETES.search, self.calls))
            or self.fills_default_connection()
            or ("to_sql" in methods and "append" in self.texts)
            or ("open" in methods and "w" in self.texts and not methods & {"exists", "isfile"})
            or {"add", "commit"} <= methods
        )

    def deletes(self) -> bool:
        """Whether it removes tables, rows or files other than a log."""
        is_log = bool(self.texts) and all(text.endswith(".log") for text in self.texts)
        removes_files = not is_log and any(map(_DELETES.search, self.calls))
        return removes_files or any(map(_EMPTIES.match, self._changes()))

    def _changes(self) -> list[str]:
        """How each statement of SQL that it runs to change rows begins."""
        if not any(map(_RUNS_SQL.search, self.calls)):
            return []
        sql = (text for text in self.texts if "on conflict" not in text.lower())
        found = (_CHANGES.search(each) for text in sql for each in text.split(";"))
        return [match[0] for match in found if match]


class CallWorks:
    """The work of each function that has been asked about."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Work, object]] = {}  # the function is kept, and so is its id

    def of(self, function: object) -> Work:
        if id(function) not in self._known:
            self._known[id(function)] = _work_of_call(function), function
        return self._known[id(function)][0]


def work_of(
    statements: list[ast.stmt], scope: Mapping[str, Any]
) -> Iterator[tuple[ast.stmt, Work]]:
    helpers = CallWorks()
    for statement in statements:
        work, inner = Work(set(), set(), set()), [statement]
        for each in inner:
            for node in own_nodes(each):
                if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef):
                    inner += (n for n in ast.iter_child_nodes(node) if isinstance(n, ast.stmt))
                with suppress(RecursionError):  # a chain of hundreds of calls
                    _note(work, node, each, scope)
                    if isinstance(node, ast.Call):
                        work.add(helpers.of(named_by(node.func, scope)))
        yield statement, work


def _work_of_call(function: object) -> Work:
    work = Work(set(), set(), set())
    for body in bodies_run_by(function, has_arguments=False):
        for node, statement in body.nodes():
            _note(work, node, statement, body.scope)
    return work


def _note(work: Work, node: ast.AST, statement: ast.stmt, scope: Mapping[str, Any]) -> None:
    if isinstance(node, ast.Call) and not own_function(named_by(node.func, scope)):
        work.calls.add(name := ast.unparse(node.func))
        if not (isinstance(statement, ast.Expr) and statement.value is node):
            work.values.add(name)
        if name == "duckdb.connect" and not has_arguments(node):
            work.texts.add(":memory:")
    if not digests.is_inert(statement) and (text := _text_of(node, scope)).strip("*"):
        work.texts.add(text)


def _text_of(node: ast.AST, scope: Mapping[str, Any]) -> str:
    """The text or the path that an expression gives."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name() | ast.Attribute() if issubclass(
            type(value := named_by(node, scope)), str | PurePath
        ):
            return str(value)
        case ast.JoinedStr(parts):
            return "".join(_text_of(part, scope) for part in parts)
        case ast.FormattedValue(value) | ast.Call(ast.Name("str"), [value]):
            return _text_of(value, scope)
        case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
            separator = os.sep * isinstance(operator, ast.Div)
            return separator.join(_text_of(part, scope) for part in (left, right))
        case ast.Call(ast.Name("Path") | ast.Attribute(attr="Path" | "join"), parts):
            return os.sep.join(_text_of(part, scope) for part in parts)  # noqa: PTH118
        case ast.Attribute(value, "parent"):
            return os.path.dirname(_text_of(value, scope)) or "*"  # noqa: PTH120
        case ast.Call(ast.Attribute(value, "resolve" | "absolute" | "as_posix")):
            return _text_of(value, scope)
    return "*"
