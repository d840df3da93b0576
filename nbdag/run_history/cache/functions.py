"""Describe a function by its code and by what it reads, so that any edit to either shows.

Comments, blank lines and its place in a file are no part of that. Installed code is known by its
name alone. A module of the project that it holds counts whole, as it was loaded.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from nbdag.runtime import cells, digests, edits, loaded, modules

_WRAPPERS = (staticmethod, classmethod, loaded.CACHED_FUNCTION)
_CODE = (FunctionType, CodeType, MethodType, ModuleType, type, functools.partial, property)
_READS_A_NAME = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_READS_AN_ATTRIBUTE = ("LOAD_METHOD", "LOAD_ATTR")
_READS_A_KEY = ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF", "LOAD_CONST")
#: A collection that a function only adds to is where its results go, not something it reads.
_ONLY_ADDS = ("append", "extend", "add")
is_first_release = ContextVar("is_first_release", default=False)
_left_out: ContextVar[Variables | None] = ContextVar("left_out", default=None)


@dataclass
class Variables:
    """Those whose values have been left out of descriptions."""

    values: dict[str, object] = field(default_factory=dict)
    computed: set[str] = field(default_factory=set)  # and not written out in an assignment
    _assignments: dict[int, dict[str, set[str]]] = field(default_factory=dict)

    def anew(self) -> Variables:
        return Variables(_assignments=self._assignments)

    def assignments_of(self, name: str, scope: Mapping[str, Any]) -> list[str]:
        if id(scope) not in self._assignments:
            self._assignments[id(scope)] = cells.assignments_in(scope)
        statements = sorted(self._assignments[id(scope)].get(name, ()))
        if name in scope:
            self.values[name] = scope[name]
            if not statements or any("(" in each for each in statements):
                self.computed.add(name)
        return statements


def is_code(value: object) -> bool:
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType)
    return isinstance(value, _CODE + _WRAPPERS) or value is ...


def describe_code(value: Any) -> Any:
    """Describe code as plain data, with other code and objects left in it as they are."""
    if value is ...:
        return "..."
    if isinstance(value, CodeType):
        handlers = getattr(value, "co_exceptiontable", b"")
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, handlers, value.co_consts, names, value.co_argcount
    if isinstance(value, functools.partial):
        return (value.func, value.args, value.keywords) if not _left_out.get() else value.func
    if isinstance(value, MethodType):
        return value.__func__, None if _left_out.get() else value.__self__
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, ModuleType):
        return _with_files(value, value.__name__)
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, _WRAPPERS):
        return value.__wrapped__
    if isinstance(value, type) and not _is_installed(value.__module__):
        return value.__name__, value.__bases__, _own_members(value)
    return value.__module__, value.__qualname__


def _own_members(kind: type) -> dict[str, Any]:
    """A class's members, without the bookkeeping of Python, `abc` and `enum`."""
    return {
        name: member
        for name, member in vars(kind).items()
        if _counts(member)
        if (isinstance(member, FunctionType) and not name.startswith("__annotate"))
        or not (
            name[0] == name[-1] == "_"
            or name == "_abc_impl"
            or isinstance(member, MemberDescriptorType)
        )
    }


def _function(function: FunctionType) -> Any:
    code, variables = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            variables[name] = cell.cell_contents
    if _is_installed(function.__globals__.get("__name__") or "__main__"):
        # An installed decorator still holds the user's function, and its own settings.
        held = [v for v in variables.values() if isinstance(v, FunctionType | str | int | float)]
        return function.__module__, function.__qualname__, held
    read, attributes = _names_used(code)
    values: dict[str, Any] = {}
    left_out = _left_out.get()
    for name, is_only_added_to in read.items():
        scope = variables if name in variables else function.__globals__
        if left_out and not is_code(scope.get(name)):
            values[name] = left_out.assignments_of(name, scope)
        elif name in scope and not (
            is_only_added_to and isinstance(scope[name], list | set | dict | deque)
        ):
            values[name] = _used_part(scope[name], attributes)
    if not (left_out or is_first_release.get()):
        named = edits.names_in_texts([*edits.constants_in(code), *values.values()])
        scope = function.__globals__
        values |= {n: scope[n] for n in named if n in scope and not is_code(scope[n])}
    if "globals" in read and (home := sys.modules.get(function.__module__)):
        values["globals"] = home  # it may reach any of them
    return code, function.__defaults__, function.__kwdefaults__, values


def _used_part(value: Any, attributes: tuple[str, ...], within: tuple[object, ...] = ()) -> Any:
    """The user's own module with the members that the code names, which can be assigned."""
    if not isinstance(value, ModuleType) or value in within or _is_installed(value.__name__):
        return value
    members = vars(value)
    used = {
        name: _used_part(members[name], attributes, (*within, value))
        for name in attributes
        if name in members and _counts(members[name])
    }
    return _with_files(value, used)


def _counts(value: object) -> bool:
    return not _left_out.get() or is_code(value)


def without_values(variables: Variables) -> AbstractContextManager[None]:
    """Describe code with the statements that set its variables, in place of their values."""
    return _setting(_left_out, variables)


def as_first_release() -> AbstractContextManager[None]:
    """Describe code as nbdag 0.1.0 did, for comparison with what it stored."""
    return _setting(is_first_release, True)


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _with_files(module: ModuleType, description: object) -> object:
    if is_first_release.get():
        return description
    files = sorted(digest for _, digest in modules.files_of(module))
    if digests.UNKNOWN in files:
        raise ValueError(f"{module.__name__} was edited after it was imported")
    return description, files


@functools.lru_cache(maxsize=4096)
def _names_used(code: CodeType) -> tuple[dict[str, bool], tuple[str, ...]]:
    """Each outer variable with whether it is only added to, and all that could be an attribute."""
    read: dict[str, bool] = {}
    steps = list(dis.get_instructions(code))
    for position, step in enumerate(steps):
        if step.opname in _READS_A_NAME:
            adds = _adds_to_it(steps[position + 1 : position + 3])
            read[step.argval] = read.get(step.argval, True) and adds
    attributes = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_read, inner_attributes = _names_used(constant)
            read |= {name: adds and read.get(name, True) for name, adds in inner_read.items()}
            attributes.update(inner_attributes)
    return read, tuple(sorted(attributes))


def _adds_to_it(following: list[dis.Instruction]) -> bool:
    """Whether a variable was loaded for `it.append(...)` or for `it[key] = ...`."""
    first, last = following[0], following[-1]
    if first.opname in _READS_AN_ATTRIBUTE:
        return first.argval in _ONLY_ADDS
    return first.opname in _READS_A_KEY and last.opname == "STORE_SUBSCR"


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or package == "nbdag":
        return package == "nbdag" or package in sys.stdlib_module_names
    return loaded.is_installed(file)
