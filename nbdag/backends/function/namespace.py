"""The calling notebook's variables, when modules that they came from are loaded anew.

Only the cells that have run tell what the notebook imported by name, or set in a module.
"""

from __future__ import annotations

import ast
import functools
import operator
import pickle
import pkgutil
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

from nbdag.errors import NbdagError
from nbdag.runtime import calls, loaded, modules
from nbdag.runtime.cells import statements_run

_TARGET = re.compile(r"(\w+)(\.\w+|\[('[^']*'|-?\d+)\])+")  # a variable key may have changed since
_RELOAD = re.compile(r"reload\((\w+)\)")
#: What each target was last set in and to, so that a later change to the new object stays.
_carried: dict[str, tuple[object, object]] = {}
_text_of = functools.lru_cache(maxsize=8192)(ast.unparse)


def rebind(namespace: Mapping[str, Any]) -> None:
    """Give the variables the modules, functions and classes that replace theirs."""
    targets = _assignment_targets(namespace) if loaded.reloaded else {}
    for variable, (home, member) in _imported_by_name(namespace).items() if targets else ():
        is_replaced = getattr(sys.modules.get(home), member, None) is not namespace.get(variable)
        if is_replaced and modules.package_of(home) in modules.used:
            _carry_over(targets.get(variable, ()), f"{home}:{member}", namespace)
    for variable, value in list(namespace.items()) if isinstance(namespace, dict) else ():
        if is_module := modules.is_forgotten(value):
            _carry_over(targets.get(variable, ()), value.__name__, namespace)
        name = value.__name__ if is_module else modules.former_name(value)
        if name and name.partition(":")[0] in sys.modules:
            with suppress(AttributeError):  # the edit has removed it
                cast(dict[str, Any], namespace)[variable] = pkgutil.resolve_name(name)


def is_carried_over(target: ast.expr, namespace: Mapping[str, Any]) -> bool:
    """Whether `rebind` is going to repeat an assignment to this."""
    if not (written := _TARGET.fullmatch(_text_of(target))):
        return False
    variable = written[1]
    return modules.is_forgotten(namespace.get(variable)) or variable in _imported_by_name(namespace)


def _carry_over(targets: Iterable[re.Match[str]], name: str, namespace: Mapping[str, Any]) -> None:
    """Repeat each `job.LIMIT = ...` on what now has this name, as running all the cells would."""
    for target in targets:
        with suppress(Exception):  # the edit has removed it, or broken a module that is not needed
            value, new = eval(target[0], dict(namespace)), pkgutil.resolve_name(name)
            if not all(map(operator.is_, _carried.get(target[0], (None,)), (new, value))):
                exec(f"{target[0]} = __value", {**namespace, target[1]: new, "__value": value})
                _carried[target[0]] = new, value


def _assignment_targets(namespace: Mapping[str, Any]) -> dict[str, list[re.Match[str]]]:
    """By variable, the attributes and items that cells have set in it since its last `reload`."""
    targets: dict[str, list[re.Match[str]]] = {}
    for statement in statements_run(namespace):
        if isinstance(statement, ast.Assign):
            for target in filter(None, map(_TARGET.fullmatch, map(_text_of, statement.targets))):
                targets.setdefault(target[1], []).append(target)
        for variable in _RELOAD.findall(_text_of(statement)):
            targets.pop(variable, None)
    return targets


def modules_used(function: object, namespace: Mapping[str, Any]) -> set[str]:
    """The project's modules whose code a function reaches, or whose values, imported by name."""
    used = calls.globals_used(function, namespace)
    homes = (h for v, (h, _) in _imported_by_name(namespace).items() if v in used) if used else ()
    return calls.modules_reached(function).union(
        home for home in homes if modules.describe(sys.modules.get(home)) or _was_reloaded(home)
    )


def _was_reloaded(name: str) -> bool:
    return name not in sys.modules and modules.package_of(name) in modules.used


def refuse_old_values(function: object, namespace: Mapping[str, Any]) -> None:
    """Refuse a value that the notebook imported by name, if its module now has another.

    It is not replaced, as a function or class is, since the notebook may have put data in it.
    """
    if not (loaded.reloaded and (used := calls.globals_used(function, namespace))):
        return
    for variable, (name, member) in _imported_by_name(namespace).items():
        module = sys.modules.get(name)
        is_suspect = variable in used and loaded.project_file(module) in loaded.reloaded
        if is_suspect and not _is_alike(namespace.get(variable), getattr(module, member, None)):
            raise NbdagError(
                f"the function uses {variable!r} as it was before an edit to {name!r}, or to what "
                "that imports. Run the cell that imports it again."
            )


def _is_alike(old: Any, new: Any) -> bool:
    with suppress(Exception):  # as from comparing arrays
        if old is new or old == new:
            return True
    with suppress(Exception):
        return pickle.dumps(old) == pickle.dumps(new)
    return repr(old) == repr(new)  # which for a database's engine is its URL


def _imported_by_name(namespace: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """The module and member of each variable that a `from` statement was the last to set."""
    found: dict[str, tuple[str, str]] = {}
    for statement in statements_run(namespace):
        if isinstance(statement, ast.ImportFrom) and (name := statement.module):
            members = {alias.asname or alias.name: alias.name for alias in statement.names}
            if members.pop("*", None) and (module := sys.modules.get(name)):
                public = (each for each in vars(module) if not each.startswith("_"))
                members = {each: each for each in getattr(module, "__all__", public)}
            found.update((variable, (name, member)) for variable, member in members.items())
        elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found.pop(statement.name, None)
        else:
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                    found.pop(node.id, None)
    return found
