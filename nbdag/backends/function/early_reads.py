"""Keep a call from using what its module read as it loaded, if the run has changed that since.

A module is imported when its DAG is checked, which is before any upstream activity has run.
"""

from __future__ import annotations

import ast
import datetime
import gc
import numbers
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakSet

from nbdag.backends.function import queries
from nbdag.backends.function.setters import State
from nbdag.errors import NbdagError
from nbdag.runtime import calls, digests, edits, loaded, modules, settings_files
from nbdag.runtime.call_threads import Watch
from nbdag.runtime.settings_files import EarlyRead

ADVICE = "Read it inside the function, or pass the value that you mean as an argument."

_LOGGING = {"debug", "info", "warning", "error", "print"}
_STATE = re.compile(r"(\w*_)?(state|watermarks?|checkpoints?|cursor|offsets?)", re.IGNORECASE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class _Calls(NamedTuple):
    """Those of one function."""

    function: object
    module_files: set[str]
    watches: list[Watch]


#: The modules whose queries were answered before an activity that came before their first use.
_overtaken: WeakSet[ModuleType] = WeakSet()


class EarlyReads:
    """One run's calls so far, and so which modules it can still import anew without loss."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, int], _Calls] = {}  # by activity and function
        self._copies: dict[tuple[object, ...], Copy] = {}

    def note_call(self, name: str, function: object, files: Iterable[str], watch: Watch) -> None:
        if (key := (name, id(function))) not in self._calls:
            self._calls[key] = _Calls(function, set(files), [])
        self._calls[key].watches.append(watch)

    def reload_for(
        self, function: object, files: Mapping[str, str], others: Sequence[object]
    ) -> dict[str, str]:
        """Forget the modules that read too early, or refuse the function if a call has used them.

        `files` are those of its modules, by name, and `others` the run's other functions. Gives
        the cause for each module that goes.
        """
        causes: dict[str, str] = {}
        for file, read, holders in _outdated(files := _with_late_imports(function, files)):
            copy = self._copy(read, files, file, read.lines)
            if user := self._user_of(holders):
                obstacle = f"{user!r} has used it or a module that imports it"
            elif not (obstacle := _harm_in(holders)):
                if any(map(copy.is_needed_by, (function, *others))):  # later it would be too late
                    causes.update(dict.fromkeys(holders, _cause(file, read)))
                continue
            if copy.is_needed_by(function) and not self._is_own_state(function, copy, read):
                raise NbdagError(
                    f"{_cause(file, read)} It cannot be imported anew, since {obstacle}. {ADVICE}"
                )
        if causes:
            modules.forget_modules(causes)
        return causes

    def refuse_old_answers(
        self, function: object, files: Mapping[str, str], *, follows_work: bool
    ) -> None:
        """A lookup would want the answer from after the work upstream, and a watermark this one."""
        for name, file in files.items():
            if lines := queries.top_level(name, file).queries:
                if follows_work and not self._user_of({name: file}):
                    _overtaken.add(sys.modules[name])
                is_old = sys.modules[name] in _overtaken
                if is_old and self._copy(file, files, file, lines).is_needed_by(function):
                    raise NbdagError(
                        f"{Path(file).name} ran a query on line {min(lines)} before the run began, "
                        f"so its answer lacks what the activities upstream have written. {ADVICE}"
                    )

    def _copy(self, source: object, files: Mapping[str, str], file: str, lines: set[int]) -> Copy:
        if (key := (source, *files)) not in self._copies:
            self._copies[key] = Copy(files, file, lines)
        return self._copies[key]

    def _user_of(self, holders: Mapping[str, str]) -> str | None:
        for (name, _), each in self._calls.items():
            imported = (file for watch in each.watches for file, _ in watch.files.copy())
            if not each.module_files.union(imported).isdisjoint(holders.values()):
                return name
        return None

    def _is_own_state(self, function: object, copy: Copy, read: EarlyRead) -> bool:
        """Whether calls have written it, and the copy is still what the function means."""
        used = {id(each.function): each.function for each in self._calls.values()}
        used = {key: each for key, each in used.items() if copy.is_used_by(each)}
        users = [each for each in self._calls.values() if id(each.function) in used]
        if used and (copy.is_watermark() or any(map(copy.is_changed_by, used.values()))):
            writers = list(self._calls.values())  # they save a state, or move a watermark
        else:
            writers = [each for each in users if read.is_listing or each.function is function]
        written = (watch.rewritten for each in writers for watch in each.watches)
        return read.new_files() <= set().union(*written)


def _with_late_imports(function: object, files: Mapping[str, str]) -> Mapping[str, str]:
    """Add the loaded modules that it names, since it may import them as it runs."""
    names = calls.names_used(function)
    named = (
        m for m in modules.in_use() if m.__name__.rpartition(".")[2] in names or m.__name__ in names
    )
    return {**files, **{name: each.file for name, each in modules.with_imports(named).items()}}


def _outdated(files: Mapping[str, str]) -> Iterator[tuple[str, EarlyRead, dict[str, str]]]:
    """Each with its module's file, and the files of all that would have to be imported anew."""
    for file in files.values():
        for read in settings_files.changed_reads(file):
            keepers = (name for name, each in files.items() if each in (file, *read.keepers))
            yield file, read, modules.loaded_from(keepers)


def _cause(file: str, read: EarlyRead) -> str:
    return f"{Path(file).name} {read} as it loaded, and that has changed since."


def _harm_in(holders: Mapping[str, str]) -> str:
    """Why importing these again could undo or double the run's work."""
    for name, file in holders.items():
        if lines := queries.top_level(name, file).writes | settings_files.overwriting_lines(file):
            return f"line {min(lines)} of {Path(file).name} would delete or write data again"
    return ""


def _names_in(statement: ast.stmt) -> set[str]:
    texts = (str(node.value) for node in ast.walk(statement) if isinstance(node, ast.Constant))
    return edits.names_in(statement).union(edits.names_in_texts(texts))


class Copy:
    """The names in some modules that stand for what certain lines of one of them have read."""

    def __init__(self, files: Mapping[str, str], reader: str, lines: set[int]) -> None:
        self._modules = {file: sys.modules[n] for n, file in files.items() if n in sys.modules}
        self._scopes = {file: vars(module) for file, module in self._modules.items()}
        self._names: set[str] = set()
        #: Whether all of it went into variables, and none into a library or the environment.
        self._is_traced = digests.file_digest(reader) == loaded.executed.get(reader)
        self._bodies = {file: edits.statements_in(file) for file in self._scopes}
        for statement in edits.statements_at(reader, lines):
            self._add(reader, statement)
        self._is_traced &= bool(self._names)
        waiting = {(f, s): _names_in(s) for f, body in self._bodies.items() for s in body}
        while ready := [each for each, names in waiting.items() if names & self._names]:
            for each in ready:
                self._add(*each)
                del waiting[each]

    def is_needed_by(self, function: object) -> bool:
        return not self._is_traced or self.is_used_by(function)

    def is_used_by(self, function: object) -> bool:
        reached = calls.reachable(function)
        codes = [each for each in reached if type(each) is CodeType]
        names = {name for code in codes for name in code.co_names}
        constants = (each for code in codes for each in code.co_consts)
        texts = [each for each in (*reached, *constants) if type(each) is str]
        names.update(edits.names_in_texts(texts))
        objects = set(map(id, filter(gc.is_tracked, reached)))
        for scope in self._scopes.values():
            names.update(name for name, value in list(scope.items()) if id(value) in objects)
        return not names.isdisjoint(self._names)

    def is_changed_by(self, function: object) -> bool:
        changes = State(list(self._modules.values())).changes_by(function, has_arguments=True)
        return any(change.place.variable in self._names for change in changes)

    def data(self) -> dict[str, Any] | None:
        """The variables that have it, other than cursors, unless some has gone elsewhere."""
        held = ((n, s[n]) for s in self._scopes.values() for n in sorted(self._names) if n in s)
        data = {
            name: value
            for name, value in held
            if not (isinstance(value, FunctionType | type) or hasattr(type(value), "execute"))
        }
        return data if self._is_traced else None

    def is_watermark(self) -> bool:
        """Whether a variable's name says so, or it is only numbers, dates and short texts."""
        if any(map(_STATE.fullmatch, self._names)):
            return True
        values = [s[name] for s in self._scopes.values() for name in self._names if name in s]
        data = [value for value in values if type(value) is not FunctionType]
        return bool(data) and all(
            isinstance(each, numbers.Number | datetime.date)
            or (isinstance(each, str) and len(each.split()) <= 2 and len(each) < 100)
            for each in data
        )

    def _add(self, file: str, statement: ast.stmt) -> None:
        """Add what a statement sets or fills, itself or through the functions that it calls."""
        helpers = {each.name: each for each in self._bodies[file] if isinstance(each, _FUNCTIONS)}
        nodes: list[tuple[Any, bool]] = [(statement, True)]  # and whether its names are global
        for node, is_global in nodes:
            match node:
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    self._names.update([name] if is_global else ())
                    continue
                case ast.withitem(value) | ast.comprehension(iter=value):  # a passing name
                    nodes.append((value, is_global))
                    continue
                case ast.alias(name, str(other)) if name in self._names:
                    self._names.add(other)
                case ast.Name(name, ast.Store()) if is_global:
                    self._names.add(name)
                case ast.Global(names):
                    self._names.update(names)
                case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    self._fill(self._scopes[file], node)
                case ast.Expr(ast.Call(called, arguments)):
                    self._add_call(self._scopes[file], called, arguments)
                case ast.Call(ast.Name(name)) if name in helpers:
                    nodes += ((each, False) for each in helpers.pop(name).body)
            nodes += ((each, is_global) for each in ast.iter_child_nodes(node))

    def _add_call(self, scope: Mapping[str, Any], called: Any, arguments: list[ast.expr]) -> None:
        if getattr(called, "attr", getattr(called, "id", "")) in _LOGGING:
            return
        if isinstance(called, ast.Attribute):
            self._fill(scope, called)
        for name in (each.id for each in arguments if isinstance(each, ast.Name)):
            if isinstance(scope.get(name), dict | list | set):
                self._names.add(name)

    def _fill(self, scope: Mapping[str, Any], node: ast.expr) -> None:
        if (name := edits.root_of(node)) in scope:
            if isinstance(scope[name], ModuleType):
                self._is_traced = False
            else:
                self._names.add(name)
