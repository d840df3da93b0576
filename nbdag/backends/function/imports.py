"""Tell whether importing a run's modules may have undone the work of an earlier run."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from nbdag.backends.function import queries
from nbdag.backends.function.statements import work_of_call
from nbdag.model.backend import Doubt, EarlierSuccess, RunContext
from nbdag.runtime import settings_files
from nbdag.runtime.call_threads import Watch

#: Of a module: as it loads, it empties a file or a database in memory that the call wrote to.
EMPTIES = "empties"
#: The runs that have worked since each was imported.
_runs: WeakKeyDictionary[ModuleType, set[str]] = WeakKeyDictionary()


class Imports:
    """One run's modules that delete data or empty files as they load."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._modules: dict[str, tuple[str, set[str]]] = {}  # the file and the runs of each

    def add(self, files: Mapping[str, str]) -> None:
        for name, file in files.items():
            top = queries.top_level(name, file)
            if top.deletions or top.databases or settings_files.made_by(file):
                self._modules[name] = file, _runs.setdefault(sys.modules[name], set())

    def note_use(self) -> None:
        for _, runs in self._modules.values():
            runs.add(self._context.run_id)

    def undoing(self, function: object, files: Mapping[str, str], watch: Watch) -> dict[str, str]:
        """The modules that would empty what a call has written."""
        return {
            f"import {name}": EMPTIES
            for name, (file, _) in self._modules.copy().items()
            if not watch.rewritten.isdisjoint(settings_files.made_by(file))
            or (name in files and self._fills_database(function, name, file))
        }

    def _fills_database(self, function: object, name: str, file: str) -> bool:
        return (
            bool(queries.top_level(name, file).databases)
            and work_of_call(function).changes_tables()
        )

    def doubt_about(self, success: EarlierSuccess) -> Doubt | None:
        for name, (file, runs) in self._modules.items():
            top = queries.top_level(name, file)
            lines = top.deletions
            if (f"import {name}", EMPTIES) in success.memory:
                lines = lines.union(top.databases, *settings_files.made_by(file).values())
            if lines and not success.has_outputs and success.run_id not in runs:
                where = f"line {min(lines)} of {Path(file).name}"
                return Doubt(f"{where} has run again, which removes or empties data", is_lost=True)
        return None
