"""The Dask task on a worker: it waits for a `TaskSpec`, and runs it with the local backend."""

from __future__ import annotations

import asyncio
import os
import time
import traceback
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Status as WorkerStatus
from distributed import Worker, get_worker, secede

from nbdag.backends.dask.messages import (
    POLL_SECONDS,
    SPEC,
    STOP,
    Payload,
    TaskChannel,
    TaskSpec,
    open_channel,
)
from nbdag.backends.local.backend import LocalBackend
from nbdag.errors import NbdagError
from nbdag.model.backend import Attempt, RunContext
from nbdag.model.dag import Dag
from nbdag.model.notebook import Notebook
from nbdag.model.results import Failure, Result, Status
from nbdag.runtime.digests import ABSENT, UNKNOWN
from nbdag.utils import resolve_path, this_machine
from nbdag.values.redaction import Secret, Secrets


def run_task(key: str, topic: str) -> None:
    """Run one attempt as a Dask task. It never raises, as Dask would log the error unmasked."""
    worker = get_worker()
    with open_channel(key, lambda: _is_wanted(worker, key)) as channel:
        worker.log_event(topic, {"key": key, "address": worker.address})
        channel.send("result", _receive_and_run(channel))
        while channel.is_wanted():  # the runner releases the task once it has everything
            time.sleep(POLL_SECONDS)


def _is_wanted(worker: Worker, key: str) -> bool:
    """Whether the runner still wants a task. Dask only marks a released one as cancelled."""
    task = worker.state.tasks.get(key)
    is_closing = worker.status in (WorkerStatus.closing, WorkerStatus.closed)
    return task is not None and task.state != "cancelled" and not is_closing


def _receive_and_run(channel: TaskChannel) -> Result:
    try:
        spec = channel.wait_for(channel.incoming[SPEC]).load()
        with closing(asyncio.SelectorEventLoop()) as loop:  # zmq needs a selector
            return loop.run_until_complete(_run_attempt(spec, channel))
    except NbdagError as error:
        return Result.failed(str(error))
    except Exception as error:
        message = (
            f"The Dask worker could not run the notebook: {type(error).__name__}: {error}. "
            "Does it have the same version of nbdag, and the types of the arguments?"
        )
        return Result.failed(Failure(message, traceback.format_exc()))


async def _run_attempt(spec: TaskSpec, channel: TaskChannel) -> Result:
    report, paths = ReporterProxy(channel, spec.machine), _PathMapper(spec)
    context = RunContext(
        run_id=spec.run_id,
        folder=spec.folder,
        home=paths.on_worker(spec.home),
        data=paths.on_worker(spec.data),
        resolver=ResolverProxy(channel, spec),
        secrets=SecretsProxy(channel, spec.secrets),
        namespace={},
        saves_each_cell=True,
    )
    if paths.is_fallback:
        channel.send(
            "note_once",
            "folder",
            f"The worker has no folder {spec.folder}, so relative paths lead into its own "
            f"{paths.root}. The dask backend's setting 'folder' chooses another.",
        )
    backend = LocalBackend(spec.local_settings, context)
    running = asyncio.ensure_future(backend.run(paths.localised(spec.attempt), report))
    try:
        while not running.done() and not channel.incoming[STOP].done() and channel.is_wanted():
            await asyncio.wait([running], timeout=POLL_SECONDS)
        running.cancel()
        await asyncio.wait([running])
        return Result(Status.CANCELLED) if running.cancelled() else running.result()
    finally:
        await backend.close()


class _PathMapper:
    """The mapping from the runner's folders to this worker's."""

    def __init__(self, spec: TaskSpec) -> None:
        self._spec = spec
        self.is_fallback = spec.worker_folder is None and not os.path.isdir(spec.folder)
        given = "." if self.is_fallback else spec.worker_folder or spec.folder
        self.root = resolve_path(Path.cwd(), given)
        if not os.path.isdir(self.root):
            raise NbdagError(f"The dask backend's 'folder', {self.root}, is not on the worker.")

    def on_worker(self, path: Path) -> Path:
        if path.is_relative_to(self._spec.folder):
            return self.root / path.relative_to(self._spec.folder)
        return path

    def localised(self, attempt: Attempt) -> Attempt:
        """The attempt with its `cwd` and `kernel` as this worker's paths."""
        activity, kernel = attempt.activity, attempt.activity.kernel
        if activity.cwd:
            cwd = self.on_worker(resolve_path(attempt.folder, activity.cwd))
        elif not os.path.isdir(cwd := self.on_worker(self._spec.notebook.path.parent)):
            cwd = self.root
        if kernel and os.path.exists(
            python := self.on_worker(resolve_path(attempt.folder, kernel))
        ):
            kernel = str(python)
        return replace(attempt, activity=replace(activity, cwd=str(cwd), kernel=kernel))


class ReporterProxy:
    """A `Reporter` on the worker that forwards each call to the runner's."""

    def __init__(self, channel: TaskChannel, runner_machine: str) -> None:
        self._channel = channel
        self._is_remote = runner_machine != this_machine()
        self._holds_thread = True

    def began(self) -> None:
        self._channel.send("began")

    def cell(self, number: int, total: int) -> None:
        self._channel.send("cell", number, total)

    @contextmanager
    def waiting(self, note: str = "") -> Iterator[None]:
        self._channel.send("pause", note)
        try:
            yield
        finally:
            self._channel.send("unpause")

    def output(self, text: str) -> None:
        self._channel.send("output", text)

    def note(self, text: str) -> None:
        self._channel.send("note", text)

    def notebook(self, notebook: Mapping[str, Any]) -> None:
        # Pickled at once, because the cell that is running goes on changing it.
        self._channel.send("save", Payload(notebook))

    def loaded(self, files: Iterable[tuple[str, str]]) -> None:
        files = list(files)
        if self._is_remote:  # the runner cannot tell whether its files of those names are the same
            files = [(file, digest) for file, digest in files if digest != ABSENT]
            files += [(file, UNKNOWN) for file, _ in files]
        self._channel.send("loaded", files)

    def memory(self, entries: Mapping[str, str]) -> None:
        self._channel.send("memory", dict(entries))

    def remote_job(
        self, handle: Mapping[str, Any], url: str | None = None, can_stop: bool = True
    ) -> None:
        self._channel.send("remote_job", handle, url, can_stop)

    def left_running(self, what: str, gone: Awaitable[object]) -> None:
        self.note(f"{what} could not be stopped, and was left running on the worker.")

    async def run_nested(
        self, dag: Dag, parameters: Mapping[str, Any], label: str
    ) -> Mapping[str, Result]:
        if self._holds_thread:  # or parents could fill the cluster, all waiting for children
            self._holds_thread = False
            secede()
        reply = self._channel.request("run_nested", dag, parameters, label)
        results: Mapping[str, Result] = _reply_value(await asyncio.wrap_future(reply))
        return results


class ResolverProxy:
    """A `NotebookResolver` on the worker that fetches each notebook from the runner."""

    def __init__(self, channel: TaskChannel, spec: TaskSpec) -> None:
        self._channel = channel
        self._found: dict[tuple[str, Path], Notebook] = {}
        if spec.attempt.activity.workspace is None:  # which saves a round trip
            self._found[str(spec.attempt.path), spec.attempt.folder] = spec.notebook

    def find(self, path: str, folder: Path) -> Notebook:
        if (path, folder) not in self._found:
            reply = self._channel.request("find", path, folder)
            self._found[path, folder] = _reply_value(self._channel.wait_for(reply))
        return self._found[path, folder]


class SecretsProxy(Secrets):
    """The worker's secrets. Each is sent to the runner too, which masks what is stored."""

    def __init__(self, channel: TaskChannel, known: list[Secret]) -> None:
        super().__init__()
        for secret in known:
            self.add(secret)
        self.listeners.append(lambda secret: channel.send("secret", secret))


def _reply_value(reply: Payload) -> Any:
    contents = reply.load()
    if isinstance(contents, NbdagError):
        raise contents
    return contents
