"""How an attempt, an activity or a run ended."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from msgspec import Struct

#: Where a task sits in a run: `("load",)`, item `("load", 3)`, nested `("load", 3, "clean")`.
TaskId = tuple[str | int, ...]


def task_label(task: TaskId) -> str:
    """A task's id as users write it, such as `load[3]/clean`."""
    parts = (f"[{part}]" if isinstance(part, int) else f"/{part}" for part in task)
    return "".join(parts).removeprefix("/")


class Status(str, Enum):
    """The state of a task or a run. It compares equal to its string, and prints as it."""

    PENDING = "pending"
    RUNNING = "running"
    RETRYING = "retrying"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (Status.PENDING, Status.RUNNING, Status.RETRYING)

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return repr(self.value)


class Failure(Struct, frozen=True, omit_defaults=True):
    message: str  # such as `ValueError: no rows`
    traceback: str = ""  # the child's, without colour codes
    cell: int | None = None  # counts the notebook's own code cells from 1
    source: str = ""  # of that cell
    timed_out: bool = False
    #: What is stored and shown in its place, if its text may hold a secure value.
    recorded: Failure | None = None

    @staticmethod
    def summary(errors: Sequence[Failure], describe: Callable[[list[str]], str]) -> Failure:
        """An error that quotes the messages of others, and records no more of them than they do."""
        whole = describe([error.message for error in errors])
        recorded = describe([(error.recorded or error).message for error in errors])
        return Failure(whole, recorded=None if recorded == whole else Failure(recorded))


class Fingerprint(Struct, frozen=True, omit_defaults=True):
    """Digests of all that a task's result depends on. `None` is unknown, and matches nothing."""

    code: str | None
    args: str | None
    upstream: str | None  # the results that it follows
    lineage: str  # which runs did the work upstream of it
    inputs: str | None = ""
    outputs: str | None = ""
    #: The folder, path and code of each notebook that it ran by itself.
    called: tuple[tuple[str, str, str | None], ...] = ()
    origin: str | None = None  # the code, arguments and inputs of all the work upstream of it
    loaded: str | None = None  # `files` as a whole
    #: The path and digest of each file of the project's code that it loaded.
    files: tuple[tuple[str, str], ...] = ()
    secure_exit: str | None = ""  # its exit value, if that is secure and so is not kept
    source: str | None = ""  # a function's code, with the assignments of its variables
    start: str | None = ""  # and with their values, as they were before the run's first call
    #: The variables that a function set or shared, and the answers that its modules had.
    memory: tuple[tuple[str, str], ...] = ()


class Result(Struct, frozen=True, omit_defaults=True):
    status: Status
    exit_value: str | None = None
    error: Failure | None = None
    reason: str | None = None  # why it was skipped or cancelled
    failed_upstream: str | None = None  # the failed activity that caused a skip
    values: dict[str, Any] = {}  # Databricks task values
    reused_from: str | None = None  # the id of the run that did the work
    exit_value_unknown: str | None = None  # why that of a success could not be read
    warnings: tuple[str, ...] = ()  # about the work itself, so they are repeated when it is reused
    is_stub: bool = False  # a stub gave it, and the work was not done
    is_secure: bool = False  # its exit value, task values or error text are not stored

    @staticmethod
    def succeeded(exit_value: str | None = None) -> Result:
        return Result(Status.SUCCEEDED, exit_value)

    @staticmethod
    def failed(error: str | Failure) -> Result:
        return Result(Status.FAILED, error=Failure(error) if isinstance(error, str) else error)
