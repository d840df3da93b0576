"""Tell whether importing a run's modules may have undone the work of an earlier run.

A new process imports DuckDB anew as well, whose default connection is then empty.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from nbdag.backends.function import queries
from nbdag.backends.function.statements import CallWorks
from nbdag.model.backend import Doubt, EarlierSuccess, RunContext
from nbdag.runtime import settings_files
from nbdag.runtime.call_threads import Watch

#: Of a module: as it loads, it empties a file or a database in memory that the call wrote to.
EMPTIES = "empties"
#: The runs that have worked since each was imported.
_runs: WeakKeyDictionary[ModuleType, set[str]] = WeakKeyDictionary()
_runs_here: set[str] = set()
_TABLE = "import duckdb for "


class Imports:
    """One run's modules that delete data or empty files as they load."""

    def __init__(self, context: RunContext, works: CallWorks) -> None:
        self._context, self._works = context, works
        self._modules: dict[str, tuple[str, set[str]]] = {}  # the file and the runs of each
        self._users: dict[str, object] = {}  # by activity

    def add(self, activity: str, function: object, files: Mapping[str, str]) -> None:
        self._users[activity] = function
        for name, file in files.items():
            top = queries.top_level(name, file)
            if top.deletions or top.databases or settings_files.made_by(file):
                self._modules[name] = file, _runs.setdefault(sys.modules[name], set())

    def note_use(self) -> None:
        _runs_here.add(self._context.run_id)
        for _, runs in self._modules.values():
            runs.add(self._context.run_id)

    def undoing(self, function: object, files: Mapping[str, str], watch: Watch) -> dict[str, str]:
        """The modules that would empty what a call has written."""
        names = [
            f"import {name}"
            for name, (file, _) in self._modules.copy().items()
            if not watch.rewritten.isdisjoint(settings_files.made_by(file))
            or (
                name in files
                and queries.top_level(name, file).databases
                and self._works.of(function).changes_tables()
            )
        ]
        if "duckdb" in sys.modules and (work := self._works.of(function)).uses_default_connection():
            names += (_TABLE + table.lower() for table in work.new_tables())
        return dict.fromkeys(names, EMPTIES)

    def doubt_about(self, success: EarlierSuccess) -> Doubt | None:
        for name, _ in success.memory if success.run_id not in _runs_here else ():
            table = name.removeprefix(_TABLE)
            if table != name and (reader := self._reader_of(table)):
                reason = f"DuckDB's table {table}, which {reader!r} uses, was only in memory"
                return Doubt(reason, is_lost=True)
        for name, (file, runs) in self._modules.items():
            top = queries.top_level(name, file)
            lines = top.deletions
            if (f"import {name}", EMPTIES) in success.memory:
                lines = lines.union(top.databases, *settings_files.made_by(file).values())
            if lines and not success.has_outputs and success.run_id not in runs:
                where = f"line {min(lines)} of {Path(file).name}"
                return Doubt(f"{where} has run again, which removes or empties data", is_lost=True)
        return None

    def _reader_of(self, table: str) -> str | None:
        for name, function in self._users.items():
            work = self._works.of(function)
            makes_it = table in map(str.lower, work.new_tables())
            if work.uses_default_connection() and table in work.words() and not makes_it:
                return name
        return None
