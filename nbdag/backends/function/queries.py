"""The queries that modules run as they load, whose engines read with no call to Python.

One that names data files counts as a read of those. Of any other, nothing shows whether it holds.
"""

from __future__ import annotations

import ast
import glob
import os
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from nbdag.backends.function.statements import Work, work_of
from nbdag.runtime import digests, edits, loaded, settings_files

_DATA_FILE = re.compile(r"\.(arrow|avro|csv|feather|jsonl?|ndjson|orc|parquet|tsv)(\.gz)?$")
_QUOTED = re.compile(r"'([^'\n]{1,500})'")
_MOST_TEXT = 10_000  # a longer one holds rows


class TopLevel(NamedTuple):
    """The first lines of some of a module's own statements, and the tables that they query."""

    queries: set[int]  # to a database
    scans: set[int]  # of data files
    writes: set[int]  # which would do harm if they ran again
    deletions: set[int]  # among those
    databases: set[int]  # which they open in memory
    tables: set[str]  # with an empty name for one that is not known


_known: WeakKeyDictionary[ModuleType, TopLevel] = WeakKeyDictionary()


def is_known(module: ModuleType) -> bool:
    return module in _known


def top_level(name: str, file: str) -> TopLevel:
    """The first time, this also has the data files watched. So ask soon after the import."""
    if (module := sys.modules.get(name)) is None:
        return TopLevel(*(set() for _ in TopLevel._fields))
    if module not in _known:
        found = _known[module] = TopLevel(*(set() for _ in TopLevel._fields))
        own_tables = set[str]()
        for statement, work in _work_in(module, file):
            own_tables |= work.new_tables()
            is_seen = any(map(_DATA_FILE.search, _read_by(statement, file)))
            paths = list(_data_named_by(work)) if work.loads_rows() else []
            paths = [path for path in paths if not (is_seen and glob.has_magic(path))]
            for path in paths:
                settings_files.note_scan(file, path, statement.lineno)
            if paths and not is_seen:
                found.scans.add(statement.lineno)
            is_own = paths or work.fills_default_connection()
            if work.is_query() and not is_own and (work.sources() - own_tables or not work.sql()):
                found.queries.add(statement.lineno)
                found.tables.update(re.sub(r".*\.|\W", "", each) for each in work.sources() or [""])
            if work.is_unrepeatable():
                found.writes.add(statement.lineno)
            if work.deletes():
                found.deletions.add(statement.lineno)
            if work.opens_memory_database():
                found.databases.add(statement.lineno)
            if "duckdb" in vars(module):  # which takes a variable for a table
                own_tables.update(map(ast.unparse, getattr(statement, "targets", ())))
    return _known[module]


def _work_in(module: ModuleType, file: str) -> Iterator[tuple[ast.stmt, Work]]:
    """Each has the texts of the SQL files that it reads, and of the lazy scans that it uses."""
    lazy: dict[str, set[str]] = {}
    for statement, work in work_of(edits.statements_in(file), vars(module)):
        for script in _read_by(statement, file):
            if script.endswith(".sql") and os.path.isfile(script):
                work.texts.add(digests.read_unnoted(script).decode("latin-1"))
        if lazy and work.calls:
            work.texts.update(*(lazy[name] for name in edits.names_in(statement) & lazy.keys()))
        is_scan = any(re.search(r"\b(scan_\w+|dataset|sql|from_\w+)$", c) for c in work.values)
        if is_scan and isinstance(statement, ast.Assign) and not work.loads_rows():
            lazy[ast.unparse(statement.targets[0])] = work.texts
        yield statement, work


def _read_by(statement: ast.stmt, file: str) -> list[str]:
    """The files that it was seen to read."""
    reads, lines = settings_files.early_reads(file), edits.lines_of(statement)
    return [r.file for r in reads if not r.is_listing and any(n in lines for n in r.lines)]


def _data_named_by(work: Work) -> Iterator[str]:
    """The data files, patterns and folders of Parquet files that exist now."""
    texts = [text for text in work.texts if len(text) < _MOST_TEXT]
    names = {*texts, *(name for text in texts for name in _QUOTED.findall(text))}
    has_sql = bool(work.sql())
    for name in names:
        if "\0" in name or not name[:2].strip("*/\\") or name.startswith("*"):
            continue
        pattern = name
        if not _DATA_FILE.search(name):
            is_folder = not has_sql and (os.path.isdir(name) or name.endswith("/*"))
            is_folder &= bool(name.strip("./\\*"))
            if not is_folder or any(other.startswith(name + os.sep) for other in names):
                continue
            pattern = f"{name}/**/*.parquet"
        if next(glob.iglob(pattern, recursive=True), None):  # noqa: PTH207
            yield loaded.absolute(name)
