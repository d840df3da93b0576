"""The statements that the calling notebook has run, also by a magic such as `%time` or `%run`."""

from __future__ import annotations

import ast
import functools
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from nbdag.runtime import digests, edits, loaded
from nbdag.utils import split_words

_RUNNING_MAGICS = ("capture", "prun", "time")
_MOST_DEPTH = 5  # a notebook may `%run` itself


def statements_run(namespace: Mapping[str, Any]) -> Iterator[ast.stmt]:
    for cell in namespace.get("_ih", ()):  # IPython's input history, as plain Python
        yield from statements_of(cell)


def assignments_in(scope: Mapping[str, Any]) -> dict[str, set[str]]:
    """The statements that gave each variable of a notebook or a module its value."""
    found: dict[str, set[str]] = {}
    is_notebook = "_ih" in scope
    file = str(scope.get("__file__"))
    for statement in statements_run(scope) if is_notebook else edits.statements_in(file):
        text, targets = _assignment(statement)
        for target in targets:
            if is_notebook and isinstance(target, ast.Name):
                found.pop(target.id, None)
            found.setdefault(edits.root_of(target), set()).add(text)
    return found


@functools.lru_cache(maxsize=8192)
def _assignment(statement: ast.stmt) -> tuple[str, list[Any]]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return "", []
    targets = [n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", None), ast.Store)]
    with suppress(RecursionError):  # a chain of hundreds of calls
        return ast.unparse(statement) if targets else "", targets
    return "", targets


def statements_of(cell: str, depth: int = 0) -> list[ast.stmt]:
    if "get_ipython" not in cell or depth > _MOST_DEPTH:
        return _parsed(cell)
    found = []
    for statement in _parsed(cell):
        inner = map(_as_python, _run_by(statement))
        found += [statement, *(each for text in inner for each in statements_of(text, depth + 1))]
    return found


def _run_by(statement: ast.stmt) -> list[str]:
    """The cells that it runs, if it is a magic."""
    match getattr(statement, "value", None):
        case ast.Call(
            ast.Attribute(attr="run_cell_magic" | "run_line_magic"),
            [ast.Constant(name), *_, ast.Constant(str(text))],
        ):
            if name in _RUNNING_MAGICS:
                return [text]
            with suppress(OSError, ValueError, LookupError, StopIteration):
                words = split_words(text) if name == "run" else []
                file = loaded.absolute(next(word for word in words if not word.startswith("-")))
                return _cells_in(file, digests.file_digest(file + digests.STAMP))
    return []


@functools.lru_cache(maxsize=64)
def _cells_in(file: str, stamp: str) -> list[str]:
    text = digests.read_unnoted(file).decode("utf-8-sig")
    if not file.endswith(".ipynb"):
        return [text]
    return ["".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "code"]


@functools.lru_cache(maxsize=1024)
def _as_python(cell: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    with suppress(SyntaxError):
        return str(TransformerManager().transform_cell(cell))
    return ""


@functools.lru_cache(maxsize=1024)
def _parsed(cell: str) -> list[ast.stmt]:
    with suppress(SyntaxError, ValueError):
        return ast.parse(cell).body
    return []
