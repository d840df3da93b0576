"""One attempt's `Reporter`: it turns what a backend says into events, files and stimuli."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from msgspec import structs

from nbdag.engine.messages import AttemptBegan, CellBegan, Stimulus
from nbdag.engine.progress import ProgressLines
from nbdag.engine.recorder import Recorder
from nbdag.engine.timers import Timers
from nbdag.engine.withholding import NOTICE, withheld_notebook
from nbdag.limits import MAX_KEPT_TEXT
from nbdag.model import events
from nbdag.model.backend import Attempt
from nbdag.model.dag import Dag
from nbdag.model.results import Result
from nbdag.model.snapshot import TAIL_LENGTH
from nbdag.run_history.cache.results import CacheDecision
from nbdag.utils import without_colours


class Runner(Protocol):
    """What a reporter needs of the `DagRunner` that owns it."""

    timers: Timers

    def handle(self, stimulus: Stimulus) -> None: ...

    async def run_for_child(
        self, attempt: Attempt, dag: Dag, parameters: Mapping[str, Any], label: str
    ) -> Mapping[str, Result]: ...


class AttemptReporter:
    def __init__(self, runner: Runner, recorder: Recorder, attempt: Attempt) -> None:
        self._runner, self._recorder, self._attempt = runner, recorder, attempt
        self._task, self._secrets = attempt.task, self._recorder.secrets
        self._file_prefix = ""
        self._notebook: str | None = None
        self._log: str | None = None
        self._tail = self._held_back = ""
        self._printed, self._progress = 0, ProgressLines()
        self._loaded: set[tuple[str, str]] = set()
        self._memory: dict[str, str] = {}
        self._is_secure = attempt.activity.secure_output
        self.is_open = False
        self.leftover: asyncio.Future[object] | None = None
        self.is_remote = False
        #: The notebook as it was last reported, if the attempt has a `saveAs`.
        self.executed: Mapping[str, Any] | None = None

    def open(self, backend: str, decision: CacheDecision | None = None) -> None:
        """Record the attempt's start. A stub has no `decision`, and so no fingerprint."""
        attempt, self.is_open = self._attempt, True
        self._file_prefix = self._recorder.files.file_prefix(self._task, attempt.number)
        args = self._secrets.preview_arguments(attempt.args)
        fingerprint, job = (decision.fingerprint, decision.open_job) if decision else (None, None)
        self._loaded = decision.loaded if decision else set()
        self._memory = decision.memory if decision else {}
        self.is_remote = job is not None
        details = args, self._file_prefix, fingerprint, job
        self._emit(
            events.AttemptStarted(time.time(), self._task, attempt.number, backend, *details)
        )
        for warning in decision.warnings if decision else ():
            self.note(warning)

    def close(self, result: Result) -> None:
        if not self.is_open:
            return
        self._keep(self._secrets.mask(self._held_back))
        if self._printed > MAX_KEPT_TEXT:
            cut = max(0, self._printed - MAX_KEPT_TEXT - len(self._tail))
            self._write_log(f"\n[nbdag cut {cut:,} characters here]\n{self._tail}")
        result = self._recorder.masked(structs.replace(result, exit_value=None, values={}))
        details = self._notebook, self._log, self._tail, self.leftover is not None
        self._emit(events.AttemptEnded(time.time(), self._task, result, *details))
        self.is_open = False

    def began(self) -> None:
        self._runner.handle(AttemptBegan(self._task))

    def cell(self, number: int, total: int) -> None:
        self._runner.handle(CellBegan(self._task, number))
        self._emit(events.CellStarted(time.time(), self._task, number, total))

    @contextmanager
    def waiting(self, note: str = "") -> Iterator[None]:
        if note:
            self.note(note)
        with self._runner.timers.paused(self._task):
            yield

    def output(self, text: str) -> None:
        if self._is_secure:
            self._keep(NOTICE if text and not self._printed else "")
            return
        text = self._held_back + without_colours(text)
        ready, self._held_back = self._secrets.split_unfinished(text)
        self._keep(self._progress.paced(self._secrets.mask(ready), time.monotonic()))

    def note(self, text: str) -> None:
        self._recorder.note(self._task, text)

    def notebook(self, notebook: Mapping[str, Any]) -> None:
        masked = self._secrets.mask_notebook(
            withheld_notebook(notebook) if self._is_secure else notebook
        )
        self.executed = masked if self._attempt.save_as else None
        with self._recorder.storing():
            self._notebook = self._recorder.files.save_notebook(self._file_prefix, masked)

    def loaded(self, files: Iterable[tuple[str, str]]) -> None:
        self._loaded.update(files)

    def memory(self, entries: Mapping[str, str]) -> None:
        self._memory.update(entries)

    def remote_job(
        self, handle: Mapping[str, Any], url: str | None = None, can_stop: bool = True
    ) -> None:
        self.is_remote = can_stop
        self._emit(events.RemoteJobStarted(time.time(), self._task, dict(handle), url))

    def left_running(self, what: str, gone: Awaitable[object]) -> None:
        state = "has not stopped yet" if self.is_remote else "could not be stopped"
        self.note(f"{what} {state}, and was left running.")
        self.leftover = asyncio.ensure_future(gone)

    async def run_nested(
        self, dag: Dag, parameters: Mapping[str, Any], label: str
    ) -> Mapping[str, Result]:
        return await self._runner.run_for_child(self._attempt, dag, parameters, label)

    def _keep(self, text: str) -> None:
        if text and self.is_open:
            if self._printed < MAX_KEPT_TEXT:
                self._write_log(text[: MAX_KEPT_TEXT - self._printed])
            self._printed += len(text)
            self._tail = (self._tail + text[-TAIL_LENGTH:])[-TAIL_LENGTH:]
            self._emit(events.OutputPrinted(time.time(), self._task, text))

    def _write_log(self, text: str) -> None:
        with self._recorder.storing():
            self._log = self._recorder.files.append_log(self._file_prefix, text)

    def _emit(self, event: events.Event) -> None:
        if self.is_open:  # work that was left running has nothing more to add
            self._recorder.emit(event)
