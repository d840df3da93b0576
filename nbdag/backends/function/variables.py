"""The variables that a call can get at, and what they hold."""

from __future__ import annotations

import functools
import gc
import logging
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from queue import Queue
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from nbdag.backends.function.uses import changed_by_alias, names_in, uses_of
from nbdag.runtime import edits, loaded, registries

_MOST_ENTRIES, _MOST_COLLECTIONS, _MOST_VALUES = 50, 50, 5_000  # more is data
_COLLECTIONS = (dict, list, set, tuple, deque)
_SCALARS = (str, int, float, bool, type(None))
_METHODS = (MethodType, property, staticmethod, classmethod)
_WRAPPERS = (*_METHODS, loaded.CACHED_FUNCTION)
_NO_DATA = (FunctionType, ModuleType, type, logging.Logger, *_METHODS)
_CONSTRUCTORS = ("__init__", "__post_init__")
#: These read all of an object's attributes.
_READS_ALL = {"__dict__", "asdict", "astuple", "getattr", "model_dump", "vars"}
_FRAME_PACKAGES = ("dask", "geopandas", "modin", "pandas", "polars", "pyarrow", "pyspark")
_GIVEN = "an argument"


class Variable(NamedTuple):
    owner: str  # a module, a class or a function
    name: str
    holder: int  # the id of what has it

    def __str__(self) -> str:
        return self.name if self.owner == "__main__" else f"{self.owner}.{self.name}"


class Contents(NamedTuple):
    """What tells that a value has changed, as far as that costs little to see."""

    digest: int
    is_whole: bool  # as that of a data frame or a long list is not
    objects: list[object]  # a library's, other than data frames, which are costly to compare


class Reach:
    """The project's code that a function may come to, and the variables which that code names."""

    def __init__(self, function: object, arguments: Iterable[object] = ()) -> None:
        self.codes: list[CodeType] = []
        self.names: set[str] = set()
        self.variables: dict[Variable, Any] = {}
        self._homes: set[str] = set()
        self._queried: set[str] = set()
        self._attributes: set[Variable] = set()
        self._unnamed: defaultdict[str, list[tuple[Variable, Any]]] = defaultdict(list)
        self._queue: list[Any] = [function]
        self._take_given(function, arguments)
        seen = set[int]()
        for value in self._queue:
            if type(value) not in _SCALARS and id(value) not in seen and len(seen) < _MOST_VALUES:
                seen.add(id(value))
                self._enter(value)

    def contents(self) -> dict[Variable, Contents]:
        return {variable: contents_of(value) for variable, value in self.variables.items()}

    def writers(self, name: str) -> list[CodeType]:
        """Those that may change a variable once its holder has been made."""
        named = (c for c in self.codes if name in names_in(c) and c.co_name not in _CONSTRUCTORS)
        return [code for code in named if name in uses_of(code).writes]

    def assigns(self, name: str) -> bool:
        """Whether it gives a variable a new value, and does not build on the old one."""
        uses = [uses_of(code) for code in self.writers(name)]
        return bool(uses) and all(name in each.replaces for each in uses)

    def may_change(self, name: str) -> bool:
        return bool(self.writers(name)) or name in changed_by_alias(tuple(self.codes))

    def reads(self, variable: Variable) -> bool:
        is_read_whole = variable in self._attributes and not _READS_ALL.isdisjoint(self.names)
        named = (code for code in self.codes if variable.name in names_in(code))
        return (
            is_read_whole
            or variable.name.startswith(_GIVEN)
            or variable.name in self._queried
            or any(variable.name in uses_of(code).reads for code in named)
        )

    def has_module(self, name: str) -> bool:
        """Whether some of the code is in that module, or names it."""
        return name in self._homes or not self.names.isdisjoint((name, name.rpartition(".")[2]))

    def texts(self) -> set[str]:
        constants = (each for code in self.codes for each in edits.constants_in(code))
        return {each for each in (*constants, *self.variables.values()) if type(each) is str}

    def _enter(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._enter_function(value)
        elif issubclass(kind, ModuleType):
            if loaded.project_file(value):
                self._offer(value, value.__name__, vars(value))
        elif issubclass(kind, type):
            if registries.is_own(value):
                self._offer(value, value.__name__, vars(value))
                self._queue += (*value.__bases__, kind)  # a metaclass may keep a singleton
        elif kind is functools.partial:
            self._queue.append(value.func)
            self._take_given(value.func, (*value.args, *value.keywords.values()))
        elif issubclass(kind, _WRAPPERS):
            self._queue += islice(gc.get_referents(value), _MOST_ENTRIES)
        elif kind is SimpleNamespace or (kind.__module__ != "builtins" and registries.is_own(kind)):
            self._queue.append(kind)
            for name, member in _attributes_of(value):
                self._attributes.add(variable := Variable(kind.__name__, name, id(value)))
                self._take(variable, member)
        if issubclass(kind, _COLLECTIONS):
            self._queue += _entries(value)

    def _enter_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        is_own = not loaded.is_installed(code.co_filename)
        outer = function.__qualname__.rpartition(".<locals>")[0]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                if is_own:
                    self._take(Variable(outer, name, id(cell)), cell.cell_contents)
                elif type(cell.cell_contents) is FunctionType:  # what a decorator wraps
                    self._queue.append(cell.cell_contents)
        if not is_own:
            return
        self.codes.append(code)
        self._homes.add(home := str(scope.get("__name__")))
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        self._take_given(function, defaults)
        held = (scope[name] for name in names_in(code) if name in scope)  # a query may be in one
        self._queried.update(queried := edits.names_in_texts(held))
        for name in names_in(code).union(queried):
            if name in scope:
                self._take(Variable(home, name, id(scope)), scope[name])
            else:  # it may be a module that the function imports
                relative = f"{scope.get('__package__')}.{name}"
                self._queue += filter(None, map(sys.modules.get, (name, relative)))
            self.names.add(name)
            for variable, value in self._unnamed.pop(name, ()):
                self._take(variable, value)

    def _offer(self, holder: object, owner: str, members: Mapping[str, Any]) -> None:
        """Take each member once some code names it. Python calls a special method unnamed."""
        holder = members if issubclass(type(holder), ModuleType) else holder
        for name, value in list(members.items()):
            variable = Variable(owner, name, id(holder))
            is_special = type(value) in (FunctionType, staticmethod) and name.startswith("__")
            if name in self.names or is_special:
                self._take(variable, value)
            else:
                self._unnamed[name].append((variable, value))

    def _take_given(self, function: object, values: Iterable[object]) -> None:
        owner = getattr(function, "__name__", "a function")
        for number, value in enumerate(values, 1):
            if type(value) not in _SCALARS:
                self._take(Variable(owner, f"{_GIVEN} {number}", id(value)), value)

    def _take(self, variable: Variable, value: Any) -> None:
        self._queue.append(value)
        if not (issubclass(type(value), _NO_DATA) or variable.name.startswith("__")):
            self.variables[variable] = value


def _attributes_of(value: Any) -> Iterator[tuple[str, Any]]:
    with suppress(AttributeError):
        yield from list(object.__getattribute__(value, "__dict__").items())
    for name, slot in vars(type(value)).items():
        if type(slot) is MemberDescriptorType:
            with suppress(AttributeError):
                yield name, slot.__get__(value)


def _entries(collection: Any) -> list[Any]:
    """The first ones, taken in one step since another thread may be adding to them."""
    base: Any = next(each for each in _COLLECTIONS if issubclass(type(collection), each))
    values = dict.values(collection) if base is dict else base.__iter__(collection)
    with suppress(RuntimeError):
        return list(islice(values, _MOST_ENTRIES))
    return []


def contents_of(value: Any) -> Contents:
    parts, marks, is_whole, collections, objects = [value], [], True, 0, []
    for part in parts:
        kind = type(part)
        marks.append(hash(part) if kind in _SCALARS else id(part))
        if issubclass(kind, Queue):
            parts.append(vars(part).get("queue"))
        elif issubclass(kind, _COLLECTIONS):
            marks.append(len(part))
            collections += 1
            is_whole &= len(part) <= _MOST_ENTRIES and collections <= _MOST_COLLECTIONS
            parts += _entries(part) if collections <= _MOST_COLLECTIONS else ()
        # The attributes of the project's objects are variables themselves.
        elif _is_mutable(part) and not (kind is SimpleNamespace or registries.is_own(kind)):
            is_whole = False
            if not (is_frame(part) or issubclass(kind, _NO_DATA + _WRAPPERS)):
                objects.append(part)
    return Contents(hash(tuple(marks)), is_whole, objects)


def is_frame(value: object) -> bool:
    """Whether it is a table or a column, as of pandas, Polars, PyArrow or Spark."""
    kind = type(value)
    return str(kind.__module__).partition(".")[0] in _FRAME_PACKAGES and (
        hasattr(kind, "describe") or hasattr(kind, "column_names")
    )


def mutable_parts(value: Any) -> list[Any]:
    """A value and its first entries, as far as they can change."""
    entries = _entries(value) if issubclass(type(value), _COLLECTIONS) else ()
    return list(filter(_is_mutable, (value, *entries)))


def _is_mutable(value: Any) -> bool:
    kind: Any = type(value)
    return kind not in _SCALARS and kind.__hash__ in (None, object.__hash__)
