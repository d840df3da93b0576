"""What a function's source does with the variables and attributes that it names."""

from __future__ import annotations

import ast
import enum
import functools
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any, NamedTuple

from nbdag.backends.function.setters import is_mutation, own_nodes, stored_in
from nbdag.runtime import edits

#: These give what a collection holds, and no copy.
_VIEWS = ("get", "items", "setdefault", "values")
#: And these, like arithmetic, give another result when they are applied to their own.
_ADDING_UP = {
    *("add", "div", "mul", "sub", "cumsum", "diff", "shift", "exp", "log", "log1p", "sqrt"),
    *("apply", "map", "concat", "join", "merge", "union", "unionByName"),
}


class Update(enum.Enum):
    ADDS_UP = enum.auto()  # if it is repeated, as arithmetic does
    REPLACES = enum.auto()  # as a filter does, which can be repeated but not relaxed


class Uses(NamedTuple):
    reads: frozenset[str]  # but not if it only adds to one, or sets it first
    writes: frozenset[str]
    caches: frozenset[str]  # which it fills if they are empty
    replaces: frozenset[str]  # which it assigns before any read


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    names = (name for each in edits.codes_within(code) for name in each.co_names)
    return frozenset((*names, *code.co_freevars, *_queried_by(code)))


def _queried_by(code: CodeType) -> list[str]:
    return edits.names_in_texts(edits.constants_in(code))


@functools.lru_cache(maxsize=4096)
def uses_of(code: CodeType) -> Uses:
    if (tree := _tree_of(code)) is None:
        return Uses(names_in(code), frozenset(), frozenset(), frozenset())
    reads, writes, stores, assigned = set[str](), set[str](), set[str](), set[str]()
    for statement in tree.body:
        nodes, targets = list(ast.walk(statement)), set[ast.AST]()
        resets = {t for n in nodes if _is_reset(n) for t in getattr(n, "targets", ())}
        for node in nodes:
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                targets.update(path := _path_to(node))
                stores.update(map(_name_of, path if node not in resets else ()))
            elif isinstance(node, ast.Expr) and is_mutation(call := node.value):
                targets.update(path := _path_to(getattr(call, "func", call)))
                is_filling = _name_of(path[0]) in ("setdefault", "update")
                (stores if is_filling else writes).update(map(_name_of, path))
        reads |= {_name_of(node) for node in nodes if node not in targets} - assigned
        assigned.update(map(_name_of, getattr(statement, "targets", ())))
    reads |= {*_queried_by(code)} - assigned
    nodes = list(ast.walk(tree))
    parameters = {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    tests = any(isinstance(node, ast.If | ast.Try | ast.BoolOp | ast.IfExp) for node in nodes)
    is_getter = tests and (returns or parameters <= {"self", "cls"})
    caches = reads & stores if is_getter else ()
    return Uses(
        frozenset(reads), frozenset(writes | stores), frozenset(caches), frozenset(assigned - reads)
    )


@functools.lru_cache(maxsize=4096)
def updates_in(code: CodeType) -> frozenset[Update]:
    """The ways in which it computes a new value from the old one."""
    found = set()
    for node in ast.walk(tree) if (tree := _tree_of(code)) else ():
        match node:
            case ast.AugAssign(ast.Subscript() | ast.Attribute()):
                found.add(Update.ADDS_UP)
            case ast.Assign([target], value):
                parts = list(ast.walk(value))
                if _place_of(target) in map(_place_of, parts):
                    found.add(Update.ADDS_UP if any(map(_adds_up, parts)) else Update.REPLACES)
            case ast.keyword("inplace"):
                found.add(Update.REPLACES)
    return frozenset(found)


def _adds_up(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return not isinstance(node.op, ast.BitAnd | ast.BitOr)
    return isinstance(node, ast.Call) and _name_of(node.func) in _ADDING_UP


def _place_of(node: ast.AST) -> object:
    """Alike for `df.a`, `df["a"]` and `df.loc[rows, "a"]`."""
    match node:
        case ast.Name(name):
            return name
        case ast.Subscript(ast.Attribute(owner, "loc"), ast.Tuple([_, key])) | ast.Subscript(
            owner, key
        ):
            return _place_of(owner), key.value if isinstance(key, ast.Constant) else ast.dump(key)
        case ast.Attribute(owner, name):
            return _place_of(owner), name
    return node


@functools.lru_cache(maxsize=1024)
def changed_by_alias(codes: tuple[CodeType, ...]) -> frozenset[str]:
    """The names whose objects these functions change in place, as a local or an argument."""
    return frozenset(_Aliases(filter(None, map(_tree_of, codes))).changed())


class _Aliases:
    """Follows an object from one local name to another, and through calls by the callee's name."""

    def __init__(self, trees: Iterable[Any]) -> None:
        self._trees: defaultdict[str, list[Any]] = defaultdict(list)
        for tree in trees:
            self._trees[tree.name].append(tree)
        self._parameters: dict[Any, set[str]] = {}  # those that each changes
        self._getters: set[Any] = set()  # whose results are changed
        self._changed: set[str] = set()

    def changed(self) -> set[str]:
        for trees in list(self._trees.values()):
            for tree in trees:
                self._changed_in(tree)
        return self._changed

    def _changed_in(self, tree: Any) -> set[str]:
        if tree not in self._parameters:
            self._parameters[tree] = names = set[str]()
            statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)][1:]
            for statement in sorted(statements, key=lambda s: (-s.lineno, -s.col_offset)):
                match statement:
                    case ast.Assign([target], value) | ast.For(target, value):
                        bound = {
                            getattr(each, "id", "") for each in getattr(target, "elts", [target])
                        }
                        if bound & names:
                            # An earlier object of that name is spared, unless this is conditional.
                            names -= bound if statement in tree.body else set()
                            names.update(self._handed(value))
                for node in own_nodes(statement):
                    names.update(self._changed_by(node))
        return self._parameters[tree]

    def _changed_by(self, node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Subscript(value, ctx=ast.Store() | ast.Del()):
                yield from self._sources(value)
            case ast.AugAssign(ast.Name(name)):
                yield name
            case ast.Call(ast.Attribute(value)) if is_mutation(node):
                yield from self._sources(value)
            case ast.Call(ast.Attribute(value, "pipe"), [called, *arguments], keywords):
                yield from self._changed_by(ast.Call(called, [value, *arguments], keywords))
            case ast.Call(called, arguments, keywords):
                for tree in self._trees.get(_name_of(called), ()):
                    names = [each.arg for each in tree.args.args if each.arg not in ("self", "cls")]
                    given = [
                        *zip(names, arguments, strict=False),
                        *((k.arg, k.value) for k in keywords),
                    ]
                    for parameter, value in given:
                        if parameter in self._changed_in(tree):
                            yield from self._handed(value)

    def _handed(self, value: ast.AST) -> list[str]:
        self._changed.update(names := list(self._sources(value)))
        return names

    def _sources(self, value: ast.AST) -> Iterator[str]:
        """The names whose object, or a part of it, an expression gives."""
        match value:
            case ast.Name(name):
                yield name
            case (
                ast.Tuple(parts) | ast.List(parts) | ast.Call(ast.Name("enumerate" | "zip"), parts)
            ):
                for part in parts:
                    yield from self._sources(part)
            case ast.Attribute(owner, "at" | "iat" | "iloc" | "loc"):
                yield from self._sources(owner)
            case ast.Attribute(_, name):
                yield name
            case ast.Subscript(owner, ast.Constant() | ast.Name()):
                yield from self._sources(owner)
            case ast.Call(ast.Attribute(owner, method)) if (
                method in _VIEWS and method not in self._trees
            ):
                yield from self._sources(owner)
            case ast.Call(called):
                for tree in self._trees.get(_name_of(called), ()):
                    self._add_returned(tree)

    def _add_returned(self, tree: Any) -> None:
        if tree not in self._getters:
            self._getters.add(tree)
            if tree.decorator_list:  # it may be a cache
                self._changed.add(tree.name)
            values = (n.value for n in ast.walk(tree) if isinstance(n, ast.Return) and n.value)
            names = {name for value in values for name in self._sources(value)}
            self._changed |= names - _locals_of(tree) - {each.arg for each in tree.args.args}


def _locals_of(tree: ast.AST) -> set[str]:
    outer = (node for node in ast.walk(tree) if isinstance(node, ast.Global | ast.Nonlocal))
    return stored_in(tree).difference(*(node.names for node in outer))


def _tree_of(code: CodeType) -> Any:
    source = edits.source_of(code.co_filename) or "".join(linecache.getlines(code.co_filename))
    return _definitions(source).get((code.co_firstlineno, code.co_name))


@functools.lru_cache(maxsize=64)
def _definitions(source: str | bytes) -> dict[tuple[int, str], Any]:
    """A file's or a cell's functions, by their first line and name."""
    with suppress(SyntaxError, ValueError):
        return {
            ((*node.decorator_list, node)[0].lineno, node.name): node
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        }
    return {}


def _is_reset(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and getattr(node.value, "value", 0) is None


def _path_to(node: ast.AST) -> list[ast.AST]:
    """An attribute or an item, and all that it is taken from."""
    path = [node]
    while isinstance(last := path[-1], ast.Attribute | ast.Subscript):
        path.append(last.value)
    return path


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")
