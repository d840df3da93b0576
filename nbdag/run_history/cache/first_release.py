"""Whether a success from nbdag 0.1.0, which has no record of what it loaded, still holds.

Its digest of the code is taken again in its own way, which guessed at imports from the source. The
times of the project's files make up for what that guess misses.
"""

from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbdag.errors import NbdagError, NotebookError
from nbdag.model.backend import Attempt, Backend
from nbdag.model.dag import Activity
from nbdag.model.notebook import Notebook, NotebookResolver
from nbdag.model.results import Fingerprint
from nbdag.notebook_files.dependencies import code_and_settings
from nbdag.notebook_files.includes import included_notebooks
from nbdag.run_history.cache.digests import Digester
from nbdag.run_history.cache.functions import as_first_release
from nbdag.runtime.loaded import is_installed
from nbdag.utils import resolve_path, shortened
from nbdag.values.redaction import Secrets

_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_IMPORT_BY_NAME = re.compile(r"""(?:import_module|__import__)\(\s*["'](\w+)""")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_RUN = re.compile(r"""^[ \t]*%run(?:[ \t]+-\w+)*[ \t]+(?:["']([^"'\n]+)|(\S+))""", re.MULTILINE)

_LEAVES_FOLDER = re.compile(r"sys\.path|%cd|chdir|\.\./")
_RUNS_NOTEBOOKS = re.compile(
    r"%dag|nbdag\W+(run|start|as)\b|from nbdag import.*\b(run|start)\b|papermill|%run.*[{$]"
)
_SCRIPTS, _NOTEBOOKS_AND_DAGS = (".py", ".ipy", ".sh", ".R"), (".ipynb", ".yaml", ".yml", ".json")
_ROOT_MARKS = (".git", "pyproject.toml")


class FirstRelease:
    """One run's comparisons with such results."""

    def __init__(self, secrets: Secrets) -> None:
        self._digester = Digester(secrets)
        self._latest: dict[tuple[Path, tuple[str, ...]], tuple[float, str]] = {}

    def why_changed(
        self, then: Fingerprint, since: float, attempt: Attempt, backend: Backend
    ) -> str | None:
        """Why the code may not be what it was at the time `since`."""
        sources: list[str] = []
        tasks = [(attempt.activity, attempt.folder, attempt.path, then.code)]
        tasks += ((Activity(p, p), Path(folder), p, code) for folder, p, code in then.called)
        for activity, folder, path, stored in tasks:
            try:
                code = (
                    _notebook_code(
                        str(path), _workspace(activity, folder, backend), backend, sources
                    )
                    if activity.call is None
                    else backend.code(attempt)
                )
            except NbdagError:
                return "its code cannot be compared"
            place = path, activity.workspace, activity.kernel, activity.cwd
            data = shortened(backend.context.data, backend.context.folder)
            with as_first_release():
                digest = self._digester.digest((type(backend).__name__, place, (code, data)))
            is_set_up = activity.platform or activity.lakehouse or activity.runtime
            if stored is None or stored != digest or is_set_up or activity.packages:
                return "its code changed"
        source = "\n".join(sources)
        is_function = attempt.activity.call is not None  # whose source is not at hand
        suffixes = _SCRIPTS + (_NOTEBOOKS_AND_DAGS if _RUNS_NOTEBOOKS.search(source) else ())
        for folder in _folders(attempt.folder, not is_function and _LEAVES_FOLDER.search(source)):
            if (folder, suffixes) not in self._latest:
                files = _change_times(folder, suffixes)
                self._latest[folder, suffixes] = max(files, default=(0, ""))
            time, file = self._latest[folder, suffixes]
            if time >= since:
                return f"{shortened(Path(file), attempt.folder)!r} has been modified since"
        return None


def _folders(folder: Path, may_leave: object) -> list[Path]:
    """The project's root, and the folders that `PYTHONPATH` or an editable install adds."""
    roots = (f for f in (folder, *folder.parents) if any((f / m).exists() for m in _ROOT_MARKS))
    root = next(roots, folder.parent if may_leave else folder)
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path[1:]]
    return [root, *(Path(e) for e in entries if e and not is_installed(f"{e}{os.sep}"))]


def _change_times(folder: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[float, str]]:
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in seen or "pyvenv.cfg" in names or is_installed(parent + os.sep):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in names if name.endswith(suffixes)):
            with suppress(OSError):
                status = file.stat()
                yield max(status.st_mtime, status.st_ctime), str(file)


def _workspace(activity: Activity, folder: Path, backend: Backend) -> Path:
    if activity.workspace is None:
        return folder
    if written := backend.settings.get("workspaces", {}).get(activity.workspace):
        return resolve_path(backend.context.folder, str(written))
    raise NbdagError("its workspace has no folder")


def _notebook_code(path: str, folder: Path, backend: Backend, all_sources: list[str]) -> object:
    resolver = backend.context.resolver
    notebook = resolver.find(path, folder)
    notebooks = [notebook, *included_notebooks(notebook, resolver, folder)]
    files: dict[Path, bytes] = {}
    searched, sources = [notebook.path.parent], list(map(_source, notebooks))
    for source in sources:
        searched += _added_to_search_path(source, searched[0])
        for file in _files_named(source, searched):
            with suppress(OSError, ValueError):
                if file not in files:
                    files[file] = file.read_bytes()
                    sources.append(files[file].decode(errors="replace"))
        for other in _notebooks_run(source, searched[0], resolver):
            if other.path not in (each.path for each in notebooks):
                notebooks.append(other)
                sources.append(_source(other))
    all_sources += sources
    return list(map(code_and_settings, notebooks)), list(files.values())


def _source(notebook: Notebook) -> str:
    return "\n".join(cell.source for cell in notebook.cells if cell.kind == "code")


def _added_to_search_path(source: str, folder: Path) -> Iterator[Path]:
    for line in re.findall(r"sys\.path\b.*", source):
        parts = _QUOTED.findall(line)
        for base in (folder, folder.parent) if ".parent" in line else (folder,):
            yield from (resolve_path(base, part) for part in (*parts, "/".join(parts)))


def _files_named(source: str, searched: list[Path]) -> Iterator[Path]:
    names = _IMPORT_BY_NAME.findall(source)
    for package, listed in _IMPORT.findall(source):
        names += [package] if package else re.findall(r"(?:^|,)\s*(\w+)", listed)
    for folder, name in itertools.product(dict.fromkeys(searched), names):
        yield folder / f"{name}.py"
        if os.path.isdir(folder / name):
            yield from sorted((folder / name).rglob("*.py"))
    for target in map("".join, _RUN.findall(source)):
        if not target.endswith(".ipynb"):
            yield from (resolve_path(searched[0], target + suffix) for suffix in ("", ".py"))


def _notebooks_run(source: str, folder: Path, resolver: NotebookResolver) -> Iterator[Notebook]:
    for target in map("".join, _RUN.findall(source)):
        if target.endswith(".ipynb"):
            with suppress(NotebookError):
                yield resolver.find(target, folder)
