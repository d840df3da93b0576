"""What cells have changed in a module, other than by assignment, before it is loaded anew.

A setter's globals are carried over. Any other change is lost, so the run is refused once.
"""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from nbdag import utils
from nbdag.backends.function.namespace import is_carried_over
from nbdag.backends.function.setters import Change, Place, State, has_arguments, named_by, own_nodes
from nbdag.errors import NbdagError
from nbdag.runtime import calls, edits, modules
from nbdag.runtime.cells import statements_of


class _Loss(NamedTuple):
    place: Place  # in the old module
    #: The function that the cell called, and what that may have changed. Or the cell did it itself.
    called: str = ""
    changes: tuple[Change, ...] = ()


#: By a module's name, how many cells had run when it was last replaced.
_cells_before: dict[str, int] = {}
#: Those that no run has been refused for yet, each by the start of its statement and its module.
_lost: dict[tuple[str, str], _Loss] = {}


def carry_over(namespace: Mapping[str, Any]) -> None:
    """Give the new modules what setters have set, and note the changes that are lost."""
    cells = namespace.get("_ih", ())
    replaced, modules.replaced[:] = list(modules.replaced), []
    if cells and replaced:
        old, helpers = _OldModules(replaced, namespace), dict[str, list[ast.stmt]]()
        for number, cell in enumerate(cells):
            for statement, is_certain in _with_inner(statements_of(cell), helpers):
                with suppress(Exception):  # an edit has broken a module
                    for text, loss in old.losses(statement, is_certain=is_certain):
                        if number >= _cells_before.get(name := loss.place.module.__name__, 0):
                            _lost[text, name] = loss
    _cells_before.update((module.__name__, len(cells)) for module in replaced)


def refuse_lost(
    function: object, reached: set[str], dag_calls: Iterable[object], *, forgets: bool
) -> None:
    """Name what has been lost, if it bears on a function, whose modules are `reached`."""
    if not _lost:
        return
    names = calls.names_used(function)
    words = set(map(modules.package_of, names))
    used = modules.with_imports(map(sys.modules.get, reached))
    for name, module in used.items():
        source = edits.source_of(module.file).decode(errors="replace")
        words.update([modules.package_of(name), *re.findall(r"\w+", source)])
    near = {key: loss for key, loss in _lost.items() if modules.package_of(key[1]) in words}
    jobs = {re.split("[.:]", str(getattr(call, "__name__", call)))[-1] for call in dag_calls}
    files = {m.file for m in used.values()} | {str(e.place.module.__file__) for e in near.values()}
    names = _names_reached(names | jobs, files) if near else set()
    if lost := [key for key, loss in near.items() if _matters(loss, jobs, names)]:
        for key in lost if forgets else ():
            del _lost[key]
        statements, homes = (list(dict.fromkeys(each)) for each in zip(*lost, strict=True))
        raise NbdagError(
            f"{utils.listed(list(map(repr, homes)), ', ')} had to be imported anew, after an edit "
            f"or for data that it keeps. That undid {utils.listed(statements, ', ')}. "
            "Run that cell again. If it uses a name from a `from` statement, repeat that first. "
            "To do without the change, start the run again."
        )


def _matters(loss: _Loss, jobs: set[str], names: set[str]) -> bool:
    """Not if the run's own code makes it, as when a cell has tried a job or filled a cache."""

    def is_needed(change: Change) -> bool:
        if loss.called in jobs:
            return change.is_evident and change.is_chosen
        maker = change.function.__name__
        is_remade = (maker in names or maker.startswith("__")) and not change.is_chosen
        return change.is_evident or not (is_remade or names.isdisjoint(change.names))

    places = [each.place for each in loss.changes if is_needed(each)]
    return not all(map(_is_same, places if loss.changes else [loss.place]))


def _is_same(place: Place) -> bool:
    """Whether the new module's variable is as the old one's."""
    with suppress(Exception):  # it is gone, or cannot be compared
        before = vars(place.module)[place.variable]
        now = vars(sys.modules[place.module.__name__])[place.variable]
        return before is now or bool(before == now)
    return False


def _names_reached(names: set[str], files: Iterable[str]) -> set[str]:
    """These names, those that the functions of such a name in the files use, and so on."""
    tables = [_uses_in(edits.source_of(file)) for file in files]
    uses: defaultdict[str, list[str]] = defaultdict(list)
    for name, used in (each for table in tables for each in table):
        uses[name] += used
    return set(utils.reachable([*names, "__"], lambda name: uses[name]))


@functools.lru_cache(maxsize=1024)
def _uses_in(source: bytes) -> list[tuple[str, set[str]]]:
    """Each function's name, or `__` for one that Python calls by itself, and the names it uses."""
    with suppress(SyntaxError, ValueError):
        codes = edits.codes_within(compile(source, "", "exec", dont_inherit=True))
        return [
            (
                "__" if code.co_name.startswith("__") else code.co_name,
                {name for each in edits.codes_within(code) for name in each.co_names},
            )
            for code in codes
            if code.co_flags & inspect.CO_OPTIMIZED  # and not a module or a class
        ]
    return []


def _with_inner(
    statements: list[ast.stmt], helpers: dict[str, list[ast.stmt]]
) -> Iterator[tuple[ast.stmt, bool]]:
    """Each with whether it is certain to have run, and not under an `if` or in a helper.

    The functions that they define are added to `helpers`.
    """
    for statement in (found := list(statements)):
        yield statement, statement in statements
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            helpers[statement.name] = statement.body
        elif not isinstance(statement, ast.ClassDef):
            for node in own_nodes(statement):
                inner = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt)]
                if isinstance(node, ast.Call):  # a widget or a thread calls one that it is given
                    named = (node.func, *node.args, *(each.value for each in node.keywords))
                    inner = [s for each in named for s in helpers.get(getattr(each, "id", ""), [])]
                    inner += (ast.Expr(each.body) for each in named if isinstance(each, ast.Lambda))
                found += [each for each in inner if each not in found]


class _OldModules:
    def __init__(self, replaced: list[ModuleType], namespace: Mapping[str, Any]) -> None:
        self._namespace, self._state = namespace, State(replaced)
        #: Each function is kept with its changes, so that no other takes its id.
        self._changes: dict[tuple[int, bool], tuple[list[Change], object]] = {}

    def losses(self, statement: ast.stmt, *, is_certain: bool) -> Iterator[tuple[str, _Loss]]:
        """What a cell's statement changed in them that is not carried over."""
        yield from self._losses(statement, self._namespace, is_certain=is_certain)
        for module in _imported_by(statement):
            found = [
                loss
                for inner, _ in _with_inner(edits.statements_in(str(module.__file__)), {})
                for _, loss in self._losses(inner, vars(module), is_certain=False)
            ]
            if found:
                modules.forget_modules([module.__name__])  # so that the cell can import it again
            yield from ((f"the import of {module.__name__}", loss) for loss in found)

    def _losses(
        self, statement: ast.stmt, scope: Mapping[str, Any], *, is_certain: bool
    ) -> Iterator[tuple[str, _Loss]]:
        assigned = statement.targets if is_certain and isinstance(statement, ast.Assign) else []
        for node in own_nodes(statement):
            called = [(each, True) for each in getattr(node, "decorator_list", ())]
            if place := self._state.place_of(node, scope):
                if isinstance(node, ast.Call):
                    yield f"{ast.unparse(node.func)}(...)", _Loss(place)
                elif not (place.target in assigned and is_carried_over(place.target, scope)):
                    yield f"the assignment to {ast.unparse(place.target)}", _Loss(place)
            elif isinstance(node, ast.Call):
                called = [(node.func, has_arguments(node))]
            for name, is_given in called:
                for loss in self._losses_by(named_by(name, scope), is_given, is_certain=is_certain):
                    yield f"{ast.unparse(name)}(...)", loss

    def _losses_by(self, function: Any, is_given: bool, *, is_certain: bool) -> Iterator[_Loss]:
        if (key := (id(function), is_given)) not in self._changes:
            changes = self._state.changes_by(function, has_arguments=is_given)
            self._changes[key] = list(changes), function
        lost: defaultdict[ModuleType, list[Change]] = defaultdict(list)
        for change in self._changes[key][0]:
            _, old, variable = change.place
            if change.is_plain and is_certain and (is_given or change.is_evident):
                setattr(importlib.import_module(old.__name__), variable, getattr(old, variable))
            else:
                lost[old].append(change)
        return (_Loss(each[0].place, function.__name__, tuple(each)) for each in lost.values())


def _imported_by(statement: ast.stmt) -> list[ModuleType]:
    """The project's modules that it imports, and that no run keeps up to date."""
    names = [a.name for a in statement.names] if isinstance(statement, ast.Import) else []
    names += [str(statement.module)] if isinstance(statement, ast.ImportFrom) else []
    own = (sys.modules.get(name) for name in names if modules.package_of(name) not in modules.used)
    return [module for module in own if module and modules.describe(module)]
