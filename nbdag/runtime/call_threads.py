"""Which `call` activities a thread works for. Each has a `Watch` while it runs."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread, current_thread, get_ident, main_thread
from types import CodeType, FrameType
from weakref import WeakKeyDictionary, finalize

from nbdag.runtime.digests import LoadedFile

#: The runs that wait for this process, as environment variables hand them down.
OUTER_RUNS_VARIABLE = "NBDAG_OUTER_RUNS"


class Reports:
    """A folder in which the processes that one call starts say what they load.

    It lasts for as long as a call or a worker refers to it.
    """

    def __init__(self, run_id: str) -> None:
        self.run_id, self.folder = run_id, Path(tempfile.mkdtemp(prefix="nbdag-"))
        finalize(self, self._remove, self.folder, os.getpid())

    @staticmethod
    def _remove(folder: Path, owner: int) -> None:
        if os.getpid() == owner:  # and not a fork
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(eq=False)
class Watch:
    """What one call of a function has loaded so far."""

    run_id: str
    folder: Path  # its DAG's, where its imports look first
    run_start: float = 0
    is_checking: bool = False  # it only looks for a function, before the run
    edit_count: int = 0  # how many edits the process had taken up when its function was looked up
    refusal: str | None = None  # which holds even if a library swallows the error
    files: set[LoadedFile] = field(default_factory=set)
    settings_read: set[LoadedFile] = field(default_factory=set)
    rewritten: set[str] = field(default_factory=set)
    variables_read: set[str] = field(default_factory=set)  # of those that a module has set
    variables_set: set[str] = field(default_factory=set)  # by the project's code
    has_inputs: bool = False
    opened: set[str] = field(default_factory=set)  # for reading, if it has inputs
    own_reports: Reports | None = None
    reports: set[Reports] = field(default_factory=set)  # of every process that works for it
    process_users: set[CodeType] = field(default_factory=set)  # which may keep their results
    older_workers: set[int | None] = field(default_factory=set)  # than its run, by process id


#: The calls that wait for this thread, outermost first. None in a thread that nbdag did not start.
_enclosing: ContextVar[tuple[Watch, ...] | None] = ContextVar("enclosing", default=None)
_active: list[Watch] = []
_started_by: WeakKeyDictionary[Thread, tuple[Watch, ...]] = WeakKeyDictionary()
#: The thread that started each, and which frames it had then.
_parents: WeakKeyDictionary[Thread, tuple[int, set[tuple[int, int]]]] = WeakKeyDictionary()
#: Each is told of a thread that is about to start while a call runs.
thread_listeners: list[Callable[[Thread], None]] = []


@contextmanager
def watching(watch: Watch, outer: tuple[Watch, ...]) -> Iterator[None]:
    """Record what this thread loads, and what unknown threads do, which it may have started."""
    _active.append(watch)
    try:
        with working_for((*outer, watch)):
            yield
    finally:
        _active.remove(watch)


def is_in_call() -> bool:
    return bool(watches())


def is_any_running() -> bool:
    return not all(call.is_checking for call in _active.copy())


def is_alone_in(folder: Path) -> bool:
    """Whether no call of another folder's DAG is running, but those that wait for this thread."""
    waiting = waiting_calls()
    return all(call.folder == folder or call in waiting for call in _active.copy())


def enclosing_calls() -> tuple[Watch, ...]:
    return _enclosing.get() or ()


def work_for(calls: tuple[Watch, ...]) -> None:
    """Count what this thread loads towards these calls, and no others."""
    _enclosing.set(calls)


@contextmanager
def working_for(calls: tuple[Watch, ...]) -> Iterator[None]:
    """As `work_for`, during the block."""
    token = _enclosing.set(calls)
    try:
        yield
    finally:
        _enclosing.reset(token)


def outer_runs() -> list[str]:
    """The ids of the runs that have an activity waiting for this thread."""
    calls = waiting_calls()
    return [*os.environ.get(OUTER_RUNS_VARIABLE, "").split(), *(each.run_id for each in calls)]


def noting_parent(start: Callable[[Thread], None]) -> Callable[[Thread], None]:
    """Wrap `Thread.start`, so that a thread knows which calls may be waiting for it."""

    def wrapper(thread: Thread) -> None:
        _started_by[thread] = waiting_calls()
        if waiting_calls():
            _parents[thread] = get_ident(), {(id(each), id(each.f_code)) for each in frames()}
        for listener in thread_listeners:
            listener(thread)
        start(thread)

    return wrapper


def waiting_calls() -> tuple[Watch, ...]:
    """The calls that this thread is known to work for, or that started it."""
    return enclosing_calls() or _started_by.get(current_thread(), ())


def frames(start: FrameType | None = None) -> Iterator[FrameType]:
    """A frame, or the caller's, and those above it. `traceback.walk_stack` works out each line."""
    frame: FrameType | None = start or sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def starting_frames() -> list[FrameType]:
    """Those that started this thread during a call, and are still running."""
    parent, then = _parents.get(current_thread(), (0, set()))
    if not (then and (innermost := sys._current_frames().get(parent))):
        return []
    return [each for each in frames(innermost) if (id(each), id(each.f_code)) in then]


def call_folders() -> list[str]:
    """Where this thread looks for a module before `sys.path`, which other threads share."""
    return [str(call.folder) for call in waiting_calls()[-1:]]


def watches() -> tuple[Watch, ...]:
    """The calls that this thread may be working for, outermost first."""
    if (calls := _enclosing.get()) is not None:
        return calls
    return () if current_thread() is main_thread() else tuple(_active)
