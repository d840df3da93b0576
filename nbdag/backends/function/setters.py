"""Work out from source what a statement, or a call of a function, changes in some modules.

The source is that after an edit, which says what running the same cell again would do.
"""

from __future__ import annotations

import ast
import functools
import gc
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from nbdag.runtime import edits, loaded, registries

_COLLECTING = {
    "add",
    "append",
    "clear",
    "discard",
    "extend",
    "insert",
    "pop",
    "remove",
    "setdefault",
}
#: Those of collections, and of such settings as a `ConfigParser` or a `sessionmaker`.
_MUTATORS = {*_COLLECTING, "sort", "update", "configure", "mount", "read", "read_dict", "set"}
_SAFE_TO_GET = (FunctionType, classmethod, staticmethod, MemberDescriptorType, MethodDescriptorType)
_parse = functools.lru_cache(maxsize=64)(ast.parse)


@dataclass
class Change:
    """What one statement of a function sets."""

    function: Any
    place: Place
    names: set[str]  # by which other code would get at it
    #: Whether the cell called a function that returns nothing, for this.
    is_evident: bool
    #: Whether the cell decided its value. A cache or a tally is not chosen.
    is_chosen: bool
    #: Whether it only sets a global to what the cell gave, and nothing else sets that.
    is_plain: bool


class Place(NamedTuple):
    target: Any  # the attribute or item that is set, or the method that changes it
    module: ModuleType
    variable: str  # of the module, if it is in one


class State:
    """The objects that these modules hold."""

    def __init__(self, within: list[ModuleType]) -> None:
        self._scopes = {id(vars(module)): module for module in within}
        self._held = {
            id(each): module
            for module in within
            for each in registries.held_by(vars(module))
            if each is not None and type(each) is not ModuleType
        }

    def place_of(self, node: ast.AST, scope: Mapping[str, Any]) -> Place | None:
        """What a node changes in them."""
        match node:
            case ast.Attribute(owner, ctx=ast.Store() | ast.Del()):
                target: ast.expr = node
            case ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
                target = node
            case ast.Call(ast.Name("setattr"), [owner, *_]):
                target = owner
            case ast.Call(ast.Attribute(owner) as target):
                if not is_mutation(node) or own_function(named_by(target, scope)):  # which is read
                    return None
            case _:
                return None
        if type(value := named_by(owner, scope)) is ModuleType:
            module = self._scopes.get(id(vars(value)))
            return Place(target, module, getattr(node, "attr", "")) if module else None
        holders = [owner]
        while isinstance(holders[0], ast.Attribute | ast.Subscript):
            holders.insert(0, holders[0].value)
        for value in (named_by(each, scope) for each in holders):
            if module := self._held.get(id(value)):
                variables = (name for name, each in vars(module).items() if each is value)
                return Place(target, module, next(variables, ""))
        return None

    def changes_by(self, function: object, *, has_arguments: bool) -> Iterator[Change]:
        """What a call of it may change, itself or through the project's other functions."""
        for number, body in enumerate(bodies_run_by(function, has_arguments=has_arguments)):
            yield from self._changes_in(body, is_direct=number == 0)

    def _changes_in(self, body: _Body, *, is_direct: bool) -> Iterator[Change]:
        home = self._scopes.get(id(body.function.__globals__))
        for node, statement in body.nodes():
            match node:
                case ast.Name(name, ast.Store() | ast.Del()) if home and name in body.globals:
                    place: Place | None = Place(node, home, name)
                case _:
                    place = self.place_of(node, body.scope)
            if place is None or isinstance(statement, ast.AugAssign):  # a tally
                continue
            value = node if isinstance(node, ast.Call) else getattr(statement, "value", None)
            if isinstance(value, ast.Constant) and value.value is None:  # which only resets it
                continue
            is_fixed = isinstance(value, ast.Constant) and body.is_always_run(statement)
            yield Change(
                body.function,
                place,
                names={place.variable, *_attributes_in(place.target)} - _MUTATORS,
                is_evident=is_direct and not body.returns and (is_fixed or bool(body.parameters)),
                is_chosen=(is_direct and (is_fixed or body.stores_argument(value)))
                or (_is_fixed_place(place.target) and body.is_derived(statement)),
                is_plain=is_direct and body.is_plain_setting(statement),
            )


class _Body:
    """A function of the project, with what its names stand for."""

    def __init__(self, function: Any, owner: object, *, is_given: bool) -> None:
        self.function, self.key = function, (function, id(owner), is_given)
        self._module, self._tree = _definition(function)
        self._nodes = list(ast.walk(self._tree))
        parameters = [node.arg for node in self._nodes if isinstance(node, ast.arg)]
        self.parameters = parameters[owner is not None :]
        self.returns = [n for n in self._nodes if isinstance(n, ast.Return) and n.value]
        self.globals = _globals_of(self._tree)
        self.scope = dict(function.__globals__)
        self.scope.update(dict.fromkeys({*parameters, *stored_in(self._tree)} - self.globals))
        self.scope.update(dict.fromkeys(parameters[: owner is not None], owner))
        self._derived = set(self.parameters if is_given else ())
        self._derived_statements: set[ast.AST] = set()
        for statement in self._statements():
            match statement:
                case ast.Assign([ast.Name(name)], value) if name not in self.globals:
                    self.scope[name] = named_by(value, self.scope)
            used = (getattr(node, "id", "") for node in own_nodes(statement))
            if not self._derived.isdisjoint(used):
                self._derived |= stored_in(statement) - self.globals
                self._derived_statements.update(ast.walk(statement))

    @staticmethod
    def of(called: Any, *, is_given: bool) -> _Body | None:
        owner = called.__self__ if type(called) is MethodType else None
        if issubclass(type(called), type):
            called, owner = inspect.getattr_static(called, "__init__"), _stand_in(called)
        with suppress(LookupError, SyntaxError):  # a cell has defined it, or an edit removed it
            if function := own_function(called):
                return _Body(function, owner, is_given=is_given)
        return None

    def nodes(self) -> Iterator[tuple[ast.AST, ast.stmt]]:
        return ((node, each) for each in self._statements() for node in own_nodes(each))

    def calls(self) -> Iterator[tuple[object, bool]]:
        """What it calls, and whether it passes on a choice."""
        for node, statement in self.nodes():
            if isinstance(node, ast.Call):
                is_command = isinstance(statement, ast.Expr) and statement.value is node
                is_given = is_command or statement in self._derived_statements
                yield named_by(node.func, self.scope), is_given and has_arguments(node)

    def is_derived(self, statement: ast.stmt) -> bool:
        """Whether what it does depends on the arguments."""
        return statement in self._derived_statements

    def is_always_run(self, statement: ast.stmt) -> bool:
        exits = (node for node in self._nodes if isinstance(node, ast.Return))
        return statement in self._tree.body and all(e.lineno > statement.lineno for e in exits)

    def stores_argument(self, value: ast.expr | None) -> bool:
        is_call = isinstance(value, ast.Call) and getattr(value.func, "attr", "") in _MUTATORS
        stored: Any = getattr(value, "args", [])[-1:] if is_call else [value]
        return any(getattr(each, "id", "") in self._derived & {*self.parameters} for each in stored)

    def is_plain_setting(self, statement: ast.stmt) -> bool:
        others = (each for each in ast.walk(self._module) if each is not self._tree)
        match statement:
            case ast.Assign([ast.Name(variable)], ast.Name(given)) if given in self.parameters:
                return (
                    given not in stored_in(self._tree)
                    and (self.is_always_run(statement) or not self.returns)
                    and not any(
                        variable in _globals_of(f) for f in others if isinstance(f, ast.FunctionDef)
                    )
                )
        return False

    def _statements(self) -> list[ast.stmt]:
        statements = (node for node in self._nodes[1:] if isinstance(node, ast.stmt))
        return sorted(statements, key=lambda each: each.lineno)


@functools.lru_cache(maxsize=256)
def _stand_in(kind: type) -> object:
    """An object with a class's plain methods, for the one that its constructor is given."""
    members = (each for base in reversed(kind.__mro__) for each in vars(base).items())
    methods = {
        n: m for n, m in members if type(m) in (FunctionType, staticmethod) and n[:2] != "__"
    }
    return type(kind.__name__, (), methods)()


def bodies_run_by(function: object, *, has_arguments: bool) -> Iterator[_Body]:
    """Its own, and then those of the project's functions that a call of it may come to."""
    queue, seen = [(function, has_arguments)], set()
    for called, is_given in queue:
        if (body := _Body.of(called, is_given=is_given)) and body.key not in seen:
            seen.add(body.key)
            yield body
            queue += body.calls()


def own_nodes(statement: ast.AST) -> list[ast.AST]:
    """The parts of a statement, without the statements and lambdas within it."""
    nodes = [statement]
    for node in nodes:
        nodes += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.stmt | ast.Lambda))
    return nodes


def is_mutation(node: ast.AST) -> bool:
    """Whether it calls a method that, by its name, changes its object."""
    match node:
        case ast.Call(ast.Attribute(_, method), _, keywords):
            return method in _MUTATORS or any(each.arg == "inplace" for each in keywords)
    return False


def has_arguments(call: ast.Call) -> bool:
    return bool(call.args or call.keywords)


def named_by(node: ast.expr | None, scope: Mapping[str, Any]) -> Any:
    """What an expression stands for, or what its item is taken from, as far as no code must run."""
    match node:
        case ast.Name(name):
            return scope.get(name)
        case ast.Attribute(value, name):
            owner = named_by(value, scope)
            member = inspect.getattr_static(owner, name, None)
            if issubclass(type(member), _SAFE_TO_GET):
                return getattr(owner, name, None)
            return owner if issubclass(type(member), property) else member
        case ast.Subscript(value):
            return named_by(value, scope)
        case ast.Call(called):
            return _shared_object(named_by(called, scope))
    return None


def _shared_object(getter: Any) -> Any:
    """What a function hands out, if that is kept in its cache or in a variable."""
    if type(getter) is loaded.CACHED_FUNCTION:
        kept = registries.data_within(gc.get_referents(getter))
        return next((each for each in kept if registries.is_own(type(each))), getter)
    if issubclass(type(getter), type):  # a singleton's class stands for it
        makers = inspect.getattr_static(getter, "__new__"), type(getter).__call__
        return getter if any(own_function(getattr(f, "__func__", f)) for f in makers) else None
    with suppress(LookupError, SyntaxError):
        if function := own_function(getter):
            nodes = list(ast.walk(_definition(function)[1]))
            scope = {**function.__globals__, **dict.fromkeys(function.__code__.co_varnames)}
            if type(getter) is MethodType:
                scope[function.__code__.co_varnames[0]] = getter.__self__
            values = (node.value for node in nodes if isinstance(node, ast.Return) and node.value)
            return next((named_by(v, scope) for v in values if edits.root_of(v)), None)
    return None


def own_function(value: Any) -> Any:
    value = value.__func__ if type(value) is MethodType else value
    if type(value) in (FunctionType, loaded.CACHED_FUNCTION):
        function = inspect.unwrap(value)
        file = function.__code__.co_filename if type(function) is FunctionType else "<"
        return None if file.startswith("<") or loaded.is_installed(file) else function
    return None


def _definition(function: Any) -> tuple[ast.AST, Any]:
    """The trees of its module and of itself."""
    node = module = _parse(edits.source_of(function.__code__.co_filename))
    for name in function.__qualname__.split("."):
        node = _defined_in(node)[name] if name != "<locals>" else node
    return module, node


@functools.lru_cache(maxsize=256)
def _defined_in(tree: ast.AST) -> dict[str, Any]:
    """The outermost function or class of each name."""
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return {node.name: node for node in reversed(list(ast.walk(tree))) if isinstance(node, kinds)}


def _is_fixed_place(target: ast.expr) -> bool:
    """Whether it replaces a value. A cache or a tally adds one, or has a key that varies."""
    keys = (node.slice for node in ast.walk(target) if isinstance(node, ast.Subscript))
    is_added = getattr(target, "attr", "") in _COLLECTING
    return not is_added and all(isinstance(key, ast.Constant) for key in keys)


def _attributes_in(node: ast.AST) -> set[str]:
    return {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}


def stored_in(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _globals_of(function: ast.AST) -> set[str]:
    return {name for n in ast.walk(function) if isinstance(n, ast.Global) for name in n.names}
