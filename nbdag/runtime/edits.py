"""Tell whether a file was edited after a process loaded it, where nobody saw it load."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from nbdag.errors import NbdagError
from nbdag.runtime import digests

_START_SECONDS = 0.02  # less than Python takes to reach its first import
_SETTINGS = (*digests.SETTINGS_SUFFIXES, ".env", ".json")
_NAMED_IN_TEXT = re.compile(r"(?:\b(?:from|join)\s+|@)(\w+)", re.IGNORECASE)
_LONGEST_QUERY = 100_000
READS = re.compile(r"(\b|_)(open|read|load)\w*$")


def codes_within(code: CodeType) -> list[CodeType]:
    codes = [code]
    for each in codes:
        codes += (part for part in each.co_consts if isinstance(part, CodeType))
    return codes


def constants_in(code: CodeType) -> list[object]:
    return [constant for each in codes_within(code) for constant in each.co_consts]


def is_unedited(module: ModuleType, file: str) -> bool:
    """Whether a module that was loaded before anyone listened is still what its file holds."""
    with suppress(OSError, ValueError, SyntaxError):
        if (changed := change_time(file)) < process_start():
            return True
        if changed > Path(importlib.util.cache_from_source(file)).stat().st_mtime:
            return False
        return _has_its_functions(module, file)  # another process may have compiled it since
    return False


def _has_its_functions(module: ModuleType, file: str) -> bool:
    codes = codes_within(compile(digests.read_unnoted(file), file, "exec", dont_inherit=True))
    functions = [each for each in vars(module).values() if isinstance(each, FunctionType)]
    return all(f.__code__ in codes for f in functions if f.__code__.co_filename == file)


def refuse_to_guess(module: ModuleType, file: str) -> None:
    """Loading it anew would drop what the user has set in it, and keeping it may miss an edit."""
    state = [v for k, v in vars(module).items() if type(v) in (dict, list, set) and k[:2] != "__"]
    held = set(map(id, vars(sys.modules["__main__"]).values())) & set(map(id, [module, *state]))
    if held and file.endswith(".py") and not os.path.exists(importlib.util.cache_from_source(file)):
        with suppress(OSError, ValueError, SyntaxError):
            if _has_its_functions(module, file):
                raise NbdagError(
                    f"{Path(file).name} changed after this process began, and without bytecode "
                    "there is no telling whether you imported it before or after. Reload it with "
                    "importlib.reload, or restart."
                )


def refuse_changed_settings(file: str, settings: list[str]) -> None:
    for path in filter(os.path.isfile, settings):
        if change_time(path) > process_start():
            raise NbdagError(
                f"{Path(path).name} changed after this kernel began, and there is no telling "
                f"whether {Path(file).name} read it before or after. Restart the kernel, and run "
                "%load_ext nbdag before you import your modules."
            )


def settings_read_by(file: str) -> list[str]:
    """Where the settings files may be that a kernel's module reads by name as it loads."""
    nodes = nodes_run_on_import(source_of(file)) if is_in_shell() else []
    values = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    reads = [n for n in nodes if isinstance(n, ast.Call) and READS.search(ast.unparse(n.func))]
    parts = [part for call in reads for part in ast.walk(call)]
    for part in parts:
        if isinstance(part, ast.Name) and part.id in values:
            parts += ast.walk(values.pop(part.id))
    names = {str(part.value) for part in parts if isinstance(part, ast.Constant)}
    names.update(".env" for call in reads if "dotenv" in ast.unparse(call.func))
    folders = [Path.cwd(), *Path(file).parents[:3]]
    return [str(folder / n) for n in sorted(names) if n.endswith(_SETTINGS) for folder in folders]


def nodes_run_on_import(source: bytes) -> list[ast.AST]:
    """What is outside a module's functions, or in those that it calls by name."""
    try:
        nodes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return []
    functions = {n.name: n.body for n in ast.walk(nodes[0]) if isinstance(n, ast.FunctionDef)}
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes += ast.iter_child_nodes(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            nodes += functions.pop(node.func.id, ())
    return nodes


def statements_in(file: str) -> list[ast.stmt]:
    """Those that a module runs when it is imported, as its file is now."""
    with suppress(SyntaxError, ValueError):
        return [each for each in ast.parse(source_of(file)).body if not digests.is_inert(each)]
    return []


def statements_at(file: str, lines: set[int]) -> list[ast.stmt]:
    """Those of a module's own statements that include any of these lines."""
    return [each for each in statements_in(file) if not lines.isdisjoint(lines_of(each))]


def lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or 0) + 1)


def names_in(statement: ast.stmt) -> set[str]:
    """The globals and attributes that it mentions, which leaves out its functions' locals."""
    with suppress(SyntaxError):
        code = compile(ast.Module([statement], []), "", "exec", dont_inherit=True)
        return {name for each in codes_within(code) for name in each.co_names}
    return set()


def names_in_texts(texts: Iterable[object]) -> list[str]:
    """The variables that DuckDB or pandas' `query` would take by their names in these."""
    short = (text for text in texts if type(text) is str and len(text) < _LONGEST_QUERY)
    return _NAMED_IN_TEXT.findall("; ".join(short))


def root_of(node: ast.expr) -> str:
    """The variable that an attribute or an item is taken from, if it is one."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def is_in_shell() -> bool:
    """Whether IPython runs this process, which then lasts while its files are edited."""
    return hasattr(sys.modules["__main__"], "get_ipython")


def source_of(file: str) -> bytes:
    with suppress(OSError):
        return digests.read_unnoted(file) if file.endswith(".py") else b""
    return b""


def change_time(file: str) -> float:
    status = Path(file).stat()
    # On Windows, `st_ctime` is when the file was made.
    return max(status.st_ctime, status.st_mtime if os.name == "nt" else 0)


def process_start(pid: int | None = None) -> float:
    import psutil

    start = psutil.Process(pid).create_time()
    if sys.platform == "linux":  # where psutil's boot time lacks its fraction of a second
        start += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return float(start) + _START_SECONDS
