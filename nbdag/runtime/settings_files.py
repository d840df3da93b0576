"""The files and listings that the project's modules keep in memory, and so count as their code.

Those are what a module reads or lists as it loads, and what a function reads in order to cache it.
"""

from __future__ import annotations

import glob
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from nbdag.runtime import caches, call_threads, digests, edits, loaded

_SYSTEM = ("/proc/", "/sys/", "/dev/")
#: These only list for their caller.
_LISTERS = (__name__, "nbdag.runtime.load_hooks", "glob", "pathlib")
_COMPILED_READERS = ("polars.", "pyarrow.")
#: By a module's file, what it read, listed or looked for as it loaded.
_early: dict[str, dict[str, EarlyRead]] = {}
#: By a module's file, the files that it wrote from their start as it loaded.
_made: dict[str, dict[str, EarlyRead]] = {}
#: By a module's file, the stamps of the files that it keeps, and which of them a run had written.
_held: dict[str, dict[str, str]] = {}
_outputs: dict[str, set[str]] = {}
_outdated: set[str] = set()


class EarlyRead:
    """A file or a listing, as it was when a module's own statements read it."""

    def __init__(self, source: str) -> None:
        self._source, self.is_listing = source, digests.MATCHES in source
        self.lines: set[int] = set()
        self.keepers: set[str] = set()  # the files of the functions that have cached it
        self._listed: tuple[int, set[digests.LoadedFile]] | None = None
        self.settle()

    def __str__(self) -> str:
        return f"{'listed' if self.is_listing else 'read'} {Path(self.file).name!r}"

    @property
    def file(self) -> str:
        return self._source.partition(digests.MATCHES)[0].removesuffix(digests.STAMP)

    def settle(self) -> None:
        self._then = self._stamps()

    def has_changed(self) -> bool:
        return self._stamps() != self._then if self.is_listing else bool(self.new_files())

    def new_files(self) -> set[str]:
        """Those that have been added or rewritten since, named as in `Watch.rewritten`."""
        return {file for file, _ in self._stamps() - self._then}

    def _stamps(self) -> set[digests.LoadedFile]:
        if not self.is_listing:
            stamp = digests.file_digest(self._source)
            return set() if stamp == digests.ABSENT else {(self._source, stamp)}
        folder = self.file
        try:
            changed = Path(folder).stat().st_mtime_ns
        except OSError:
            return set()
        if self._listed and self._listed[0] == changed:
            return self._listed[1]
        # A folder's time may be coarse, and says nothing of its subfolders.
        is_certain = time.time() - changed / 1e9 > 2 and "**" not in self._source
        is_certain &= Path(self._source).parent.name == digests.MATCHES
        files = (loaded.absolute(folder + each) for each in digests.matches(self._source))
        stamps = {(file + digests.STAMP, "") for file in files}
        self._listed = (changed, stamps) if is_certain else None
        return stamps


class _EarlyScan(EarlyRead):
    """The files in a folder, or those that match a pattern."""

    def _stamps(self) -> set[digests.LoadedFile]:
        pattern = f"{glob.escape(self.file)}/**" if os.path.isdir(self.file) else self.file
        found = glob.glob(pattern, recursive=True)  # noqa: PTH207
        files = (file + digests.STAMP for file in found if os.path.isfile(file))
        return {(file, digests.file_digest(file)) for file in files}

    def has_changed(self) -> bool:
        return (now := self._stamps()) != self._then and bool(now)


def _note_early(
    module: str, source: str, kind: type[EarlyRead] = EarlyRead, line: int = 0
) -> EarlyRead:
    """Without a `line`, it is the one that the module is running."""
    reads = _early.setdefault(module, {})
    read = reads.get(source) or reads.setdefault(source, kind(source))
    read.lines.add(line or getattr(loaded.module_frame(), "f_lineno", 0))
    return read


def note_scan(module: str, path: str, line: int = 0) -> None:
    """Note a file, a folder or a pattern that a compiled library has read for a module."""
    kind = EarlyRead if os.path.isfile(path) else _EarlyScan
    _note_early(module, path + digests.STAMP, kind, line)


def has_early_reads() -> bool:
    return any(_early.copy().values())


def early_reads(module: str) -> list[EarlyRead]:
    return list(_early.get(module, {}).values())


def changed_reads(module: str) -> list[EarlyRead]:
    return [read for read in early_reads(module) if read.has_changed()]


def made_by(module: str) -> dict[str, set[int]]:
    """The files that a module wrote from their start as it loaded, with the lines that did."""
    return {file: each.lines for file, each in _made.get(module, {}).copy().items()}


def overwriting_lines(module: str) -> set[int]:
    """Those that made a file which has been written to since, and which the module never read."""
    made, reads = _made.get(module, {}).copy(), _early.get(module, {})
    lost = (each for file, each in made.items() if file not in reads and each.has_changed())
    return {line for each in lost for line in each.lines}


def settling(run: Callable[[Any, ModuleType], None]) -> Any:
    """Wrap `exec_module`, so that what a module makes as it loads is not taken for a change."""

    def exec_module(loader: Any, module: ModuleType) -> None:
        run(loader, module)
        for made in _made.get(loader.path, {}).values():
            made.settle()
        reads = _early.get(loader.path, {})
        for source, read in list(reads.items()):
            if read.is_listing:
                read.settle()
            elif read.has_changed():
                del reads[source]

    return exec_module


def note_read(path: str) -> None:
    """Note a file that is being read, or that was looked for in vain."""
    if path.startswith(_SYSTEM) or loaded.is_installed(path):
        return
    is_settings, calls = digests.is_settings(path), call_threads.watches()
    if _is_child() and not is_settings:  # it starts afresh, so nothing else can be out of date
        return
    for call in calls:
        if call.has_inputs:
            call.opened.add(loaded.absolute(path))
        if is_settings:
            file = loaded.absolute(path) + digests.STAMP
            call.settings_read.add((file, digests.file_digest(file)))
    if is_settings and "dynaconf" in sys.modules:
        _note_for_dynaconf(path + digests.STAMP)
    frames = caches.own_functions()
    if _is_child():  # whose cells are compared as they are written
        frames = list(filter(_is_in_module, frames))
    if module := loaded.loading_file():
        loaded.note_kept(path + digests.STAMP)
        _Read(path, frames).note_kept_by([module])
        keepers = _note_early(module, loaded.absolute(path) + digests.STAMP).keepers
        if any(map(caches.is_under_lru_cache, frames)):
            keepers.update(frame.f_code.co_filename for frame in frames)
        caches.when_kept(frames, path, lambda: keepers.update)
    elif any(map(caches.is_under_lru_cache, frames)) or (
        calls and digests.ENV_FILE.search(path)  # the environment keeps it
    ):
        loaded.note_kept(path + digests.STAMP, users=frames)
    elif frames:
        if caches.is_evident(frames, is_settings=is_settings):
            loaded.note_kept(path + digests.STAMP, users=frames)
        caches.when_kept(frames, path, lambda: _Read(path, frames).note_kept_by)


def note_missing(path: object) -> None:
    """Note an optional file that was found not to exist."""
    if not isinstance(path, str | os.PathLike):
        return
    is_settings, module = digests.is_settings(name := os.fsdecode(path)), loaded.loading_file()
    if is_settings or (module and not _is_child()):
        asker = loaded.first_frame_outside(_LISTERS, sys._getframe())
        if is_settings and not str(asker.f_globals.get("__name__")).startswith("nbdag."):
            note_read(name)
        elif module and _is_in_module(asker) and _would_read(asker):
            _note_early(module, loaded.absolute(name) + digests.STAMP)


def _would_read(frame: FrameType) -> bool:
    """Whether this function, or this statement of a module, has a call that reads."""
    if frame.f_code.co_name != "<module>":
        return any(map(edits.READS.search, frame.f_code.co_names))
    statements = edits.statements_at(frame.f_code.co_filename, {frame.f_lineno})
    return any(edits.READS.search(name) for each in statements for name in edits.names_in(each))


def note_expanded(path: object) -> None:
    """Polars and PyArrow read without `open`, but they expand a `~` in the path first."""
    if isinstance(path, str | os.PathLike) and (module := loaded.loading_file()):
        frames = itertools.takewhile(
            lambda f: f.f_code.co_name != "<module>", call_threads.frames()
        )
        readers = (f.f_globals for f in frames if f.f_code.co_name.startswith("read_"))
        if any(str(scope.get("__name__")).startswith(_COMPILED_READERS) for scope in readers):
            if not (os.path.isdir(name := os.fsdecode(path)) or glob.has_magic(name)):
                note_read(name)
            elif not _is_child():
                note_scan(module, loaded.absolute(name))


class _Read:
    """A file as it is when the project's code reads it."""

    def __init__(self, path: str, frames: list[FrameType]) -> None:
        self._path = loaded.absolute(path)
        self._stamp = digests.file_digest(self._path + digests.STAMP)
        self._codes = [frame.f_code for frame in frames]

    def note_kept_by(self, modules: Iterable[str]) -> None:
        file = self._path + digests.STAMP
        # Other files may be a run's own state, and must not repeat it.
        if digests.is_settings(self._path):
            loaded.add([(file, self._stamp)])
            loaded.put_below(self._codes, {(file, self._stamp)})
        for module in modules:
            _held.setdefault(module, {})[file] = self._stamp
            if self._was_written_by_run():
                _outputs.setdefault(module, set()).add(self._path)

    def _was_written_by_run(self) -> bool:
        starts = [call.run_start for call in call_threads.watches() if not call.is_checking]
        with suppress(OSError):
            return any(edits.change_time(self._path) >= start for start in starts)
        return False


def note_write(path: str, mode: str) -> None:
    """A file that an attempt rewrites is its state, such as a watermark. A resume must not mind."""
    file = loaded.absolute(path) + digests.STAMP
    if module := loaded.loading_file():  # as when it makes the file with its defaults
        loaded.forget_below(module, file)
        _held.get(module, {}).pop(file, None)
        _early.get(module, {}).pop(file, None)
        if "w" in mode:
            made = _made.setdefault(module, {})[file] = EarlyRead(file)
            made.lines.add(getattr(loaded.module_frame(), "f_lineno", 0))
    for call in call_threads.waiting_calls()[-1:]:
        call.rewritten.add(file)
    if _is_child() and digests.is_settings(path):
        loaded.add([(file, digests.REWRITTEN)])


def note_listing(folder: Any = os.curdir, pattern: Any = "*", **_: object) -> None:
    """Note which files match a pattern, as when a module loads each query in a folder."""
    is_own = _is_in_module(loaded.first_frame_outside(_LISTERS, sys._getframe()))
    if is_own and not isinstance(folder, int) and (module := loaded.loading_file()):
        parts = Path(os.fsdecode(pattern)).parts
        plain = list(itertools.takewhile(lambda part: not glob.has_magic(part), parts[:-1]))
        base = Path(os.fsdecode(folder or os.curdir), *plain).absolute()
        listing = str(Path(base, digests.MATCHES, *parts[len(plain) :]))
        # No result depends on another listing, which may hold a run's own output.
        if digests.is_settings(listing):
            loaded.note_kept(listing)
        if not _is_child():
            _note_early(module, listing)


def is_outdated(module: str) -> bool:
    """Whether a module keeps a file or a listing that has changed, and is not merely gone."""
    if module in _outdated:
        return True
    if not call_threads.is_any_running() and changed_reads(module):
        return True
    return any(digests.has_changed(file, stamp) for file, stamp in kept_by(module))


def kept_by(module: str) -> list[digests.LoadedFile]:
    """The files that a module, or a cell's function, has read in order to keep them."""
    return list(_held.get(module, {}).items())


def outdate_outputs() -> None:
    """Take it that the run which is starting will write again what earlier ones wrote."""
    while _outputs and not call_threads.is_any_running():
        module, files = _outputs.popitem()
        if any(map(os.path.exists, files)):
            outdate(module)


def outdate(module: str) -> None:
    _outdated.add(module)


def forget(module: str) -> None:
    caches.forget_places()
    _outdated.discard(module)
    for record in (_early, _made, _held, _outputs):
        record.pop(module, None)


def note_tree(folder: Any, pattern: Any = "*", **_: object) -> None:
    note_listing(folder, f"**/{pattern}")


def note_glob(pathname: Any, *, root_dir: Any = None, **_: object) -> None:
    note_listing(root_dir, pathname)


def _is_child() -> bool:
    return loaded.kernel_folder() is not None and not call_threads.is_in_call()


def _is_in_module(frame: FrameType) -> bool:
    """Whether it is one of the project's modules, and not a cell."""
    scope = frame.f_globals
    file = scope.get("__file__")
    return scope.get("__name__") != "__main__" and bool(file) and not loaded.is_installed(str(file))


def _note_for_dynaconf(file: str) -> None:
    """It reads on first use, when the module that holds the settings is on no stack."""
    if any(frame.f_globals.get("__name__") == "dynaconf.base" for frame in call_threads.frames()):
        kind = sys.modules["dynaconf"].LazySettings
        for name, module in sys.modules.copy().items():
            holder = loaded.project_file(module) if name != "__main__" else None
            if holder and any(type(each) is kind for each in list(vars(module).values())):
                loaded.note_kept(file, holder)
