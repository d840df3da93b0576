"""The backend contract. A backend runs one attempt, and never retries or skips."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from nbdag.errors import Problem
from nbdag.model.dag import Activity, Dag, SavedCopy
from nbdag.model.notebook import NotebookResolver
from nbdag.model.results import Result, TaskId
from nbdag.values.redaction import Secrets


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at one task, with its expressions evaluated."""

    task: TaskId
    number: int  # from 1
    activity: Activity
    folder: Path  # what `path` is relative to
    path: str | None
    args: Mapping[str, Any]
    #: The activities of the same DAG that have ended so far, by name.
    results: Mapping[str, Result]
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    spark_conf: Mapping[str, str] = field(default_factory=dict)
    argv: tuple[str, ...] = ()
    save_as: tuple[SavedCopy, ...] = ()  # each `path` is absolute, or a URL

    @property
    def named_inputs(self) -> tuple[Mapping[str, Any], ...]:
        """All that it is given, by the names under which a stored notebook records it."""
        return self.args, self.env, self.spark_conf, by_position(self.argv)

    @property
    def activity_task(self) -> TaskId:
        """The task of its whole activity, which the items of a `forEach` share."""
        return self.task[:-1] if isinstance(self.task[-1], int) else self.task


def by_position(argv: Iterable[Any]) -> dict[str, Any]:
    return {f"argv[{number}]": word for number, word in enumerate(argv)}


@dataclass(frozen=True)
class RunContext:
    """What holds for the whole run."""

    run_id: str
    folder: Path  # of the outermost DAG
    home: Path  # the run store
    data: Path  # the local data folder
    resolver: NotebookResolver
    secrets: Secrets
    namespace: Mapping[str, Any]  # the calling notebook's variables
    #: Whether to report a notebook before each cell, since this process may be lost without notice.
    saves_each_cell: bool = False
    #: Whether `--debug` was given.
    keeps_failed_kernels: bool = False
    #: The ids of the runs that it builds on, as with `--resume` or `--only`, the latest first.
    earlier_runs: tuple[str, ...] = ()
    #: Whether it may be asked to repeat a success that still holds, as a plain resume is not.
    repeats_work: bool = True
    #: Digests a value for the store. It gives None for one that cannot be compared.
    digest: Callable[[object], str | None] = lambda _: None
    #: Whether no run follows, as with `--dry-run` or `validate`.
    is_dry: bool = False


class EarlierSuccess(NamedTuple):
    """One that a run is about to take over, from any backend."""

    activity: str
    run_id: str  # that did the work, or "" if the cache offers it
    memory: tuple[tuple[str, str], ...]  # see `Reporter.memory`
    has_outputs: bool
    is_changed: bool = False  # its code, or the variables that it reads


class Doubt(NamedTuple):
    """Why the user must choose between reusing a success and repeating it."""

    reason: str
    is_lost: bool = False  # whether reusing it is the greater risk
    advice: str = ""  # a sentence
    maker: str = ""  # an activity upstream, from which the work would have to be repeated


class Reporter(Protocol):
    """How a backend reports on one attempt. It masks secrets. Call it on the runner's loop."""

    def began(self) -> None:
        """Report that the user's work starts now, and with it the attempt's timeout."""

    def cell(self, number: int, total: int) -> None:
        """Report that a cell starts now, and with it the cell's timeout."""

    def waiting(self, note: str = "") -> AbstractContextManager[None]:
        """Show `note`, and pause the timeouts of the attempt and its cell during the block."""

    def output(self, text: str) -> None:
        """Add to the attempt's log."""

    def note(self, text: str) -> None:
        """Tell the user something that is not an error."""

    def notebook(self, notebook: Mapping[str, Any]) -> None:
        """Save the executed notebook (nbformat 4), replacing what was saved before."""

    def loaded(self, files: Iterable[tuple[str, str]]) -> None:
        """Record the project's code that the attempt loaded; see `nbdag.runtime.loaded`."""

    def memory(self, entries: Mapping[str, str]) -> None:
        """Record how the attempt used its process's memory, for `Backend.doubt_about`."""

    def remote_job(
        self, handle: Mapping[str, Any], url: str | None = None, can_stop: bool = True
    ) -> None:
        """Record, as JSON data, how to find the job again, and the page that shows it.

        A retry waits longer for a job that `can_stop`, as its service has to confirm that.
        """

    def left_running(self, what: str, gone: Awaitable[object]) -> None:
        """Say that work could not be stopped. No retry starts until `gone` is done.

        If `gone` gives a successful `Result` while a retry waits, the task ends with that.
        """

    async def run_nested(
        self, dag: Dag, parameters: Mapping[str, Any], label: str
    ) -> Mapping[str, Result]:
        """Run a DAG on the child's behalf, below its task. Raises `DagError` if it is refused."""


class Backend(ABC):
    """A way to run attempts, made once for each run, quickly and without contacting anything."""

    #: Whether it calls `Reporter.loaded`. If so, a result without that record is not reused.
    reports_loaded = False
    #: Whether a platform runs its attempts. If so, a run goes on when its store fails.
    runs_on_platform = False
    #: Whether it applies `Activity.kernel_fields`. If not, the planner warns of each.
    sets_up_kernels = False
    #: Whether it runs an activity that `is_script`. If not, the planner refuses one.
    runs_scripts = False
    #: Whether it runs the notebook that the resolver finds, and calls `Reporter.notebook`. If not,
    #: `saveAs` and a URL as `path` are refused.
    executes_notebooks = False

    def __init__(self, settings: Mapping[str, Any], context: RunContext) -> None:
        """Take this backend's entry under `backends`. Raise `NbdagError` to refuse it."""
        self.settings = settings
        self.context = context

    def check(self, activity: Activity, dag: Dag) -> Iterable[Problem]:
        """Before the run, name all that stands in an activity's way. See `Dag.problem`.

        `path` and `args` may still hold an `Expression`, so `run` must check those again.
        """
        return ()

    def warm_up(self) -> None:  # noqa: B027
        """Begin any slow set-up for the activities that were checked, and return at once."""

    async def refresh(self, attempt: Attempt, *, follows_work: bool = False) -> None:  # noqa: B027
        """Take up what the activities upstream have changed, before `code` is asked.

        `follows_work` says whether any of them has run in this run, and was not only reused.
        """

    def functions(self) -> Iterable[object]:
        """Those that it is going to call in this process, as `code` gives them."""
        return ()

    def doubt_about(self, success: EarlierSuccess) -> Doubt | None:
        """Whether this process lacks, or has undone, some of an earlier success's work."""
        return None

    def code(self, attempt: Attempt) -> object | None:
        """What the attempt would run, as plain data and functions, so that an edit is noticed.

        None means that the code is out of sight, as on a platform. A resumed run then goes by its
        path and this backend's settings, and it is never cached. After an `NbdagError` it is
        never reused at all. The answer must not depend on the attempt's arguments.
        """
        return None

    def reserve(self, attempt: Attempt, report: Reporter) -> AbstractAsyncContextManager[None]:
        """Wait for a place to run an attempt, and hold it. Until then its task is pending.

        Only `report.note` works this early.
        """
        return nullcontext()

    @abstractmethod
    async def run(self, attempt: Attempt, report: Reporter) -> Result:
        """Run one attempt to success or failure, without blocking the loop.

        An `NbdagError` fails the attempt with its message. A timeout or a cancellation arrives as
        one `asyncio.CancelledError`: stop the work, or report it as `left_running`, and re-raise.
        If the work turns out to have succeeded, return its result instead.
        """

    async def reattach(
        self, attempt: Attempt, handle: Mapping[str, Any], report: Reporter
    ) -> Result:
        """Follow the job that an earlier run, now dead, recorded through `Reporter.remote_job`."""
        return await self.run(attempt, report)

    async def close(self) -> None:  # noqa: B027 (most backends hold nothing)
        """Release what the run held. Every attempt has ended."""
