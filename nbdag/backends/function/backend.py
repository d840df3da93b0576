"""The function backend: call the function that a `call` names.

Each call has a thread of its own. Async functions of one run and folder share an event loop.
"""

from __future__ import annotations

import asyncio
import inspect
import pickle
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from nbdag.backends.function import cell_changes, pools, programs, queries
from nbdag.backends.function.answers import Answers, outdate_modules
from nbdag.backends.function.capture import Mask, printing_to
from nbdag.backends.function.early_reads import ADVICE, EarlyReads
from nbdag.backends.function.finding import check_arguments, find_function, refuse_old_code
from nbdag.backends.function.imports import EMPTIES, Imports
from nbdag.backends.function.kept_data import KeptData
from nbdag.backends.function.leftovers import Leftovers
from nbdag.backends.function.memory import READ, SET, SharedVariables
from nbdag.backends.function.namespace import modules_used, refuse_old_values
from nbdag.backends.function.settings import thread_settings
from nbdag.backends.function.statements import CallWorks
from nbdag.errors import NbdagError, Problem
from nbdag.model.backend import Attempt, Backend, Doubt, EarlierSuccess, Reporter, RunContext
from nbdag.model.dag import Activity, Dag
from nbdag.model.results import Failure, Result, Status, TaskId
from nbdag.platforms import current_host
from nbdag.runtime import (
    call_imports,
    call_threads,
    calls,
    digests,
    environment,
    load_hooks,
    modules,
    old_code,
    settings_files,
)
from nbdag.runtime.exits import ExitSignal, first_exit, inside_function, system_exit_failure
from nbdag.runtime.working_directory import visiting, work_in
from nbdag.spark.server.callers import CallLink
from nbdag.utils import INHERITED_DAEMON, in_thread, resolve_path
from nbdag.values.conversion import exit_string

_UNWIND_SECONDS = 2  # for a cancelled coroutine's `finally` blocks
_OWN_FILES = (__file__, *(m.__file__ for m in (call_imports, environment, pools, programs)))
_WITHHELD = "The function gave a warning, whose text secureOutput withholds."


class _Found(NamedTuple):
    function: Callable[..., Any]
    set_up: set[digests.LoadedFile]  # what ran when its modules were imported
    settings: list[Callable[[], object]]
    edit_count: int
    module_files: dict[str, str]  # by name, with all that they import


class FunctionBackend(Backend):
    reports_loaded = True

    def __init__(self, settings: Mapping[str, Any], context: RunContext) -> None:
        super().__init__(settings, context)
        self._found: dict[tuple[object, ...], _Found] = {}
        self._outdated: dict[tuple[object, ...], str] = {}  # and why it must be found again
        self._folders: set[Path] = set()
        self._checked: dict[tuple[object, ...], object] = {}  # the call is kept, and so is its id
        self._shared_loops: dict[Path | None, _SharedLoop] = defaultdict(_SharedLoop)
        load_hooks.watch_loaders()
        if not context.earlier_runs:
            settings_files.outdate_outputs()
        outdate_modules(context)
        modules.forget_edited()
        self._start, self._kept = time.time(), KeptData()
        works = CallWorks()
        self._early_reads, self._answers = EarlyReads(), Answers(context, works)
        self._variables, self._imports = SharedVariables(context, works), Imports(context, works)
        self._refreshing = asyncio.Lock()
        self._refreshed: dict[TaskId, object] = {}
        self._refusals: dict[TaskId, str] = {}
        pools.follow_pools()

    def check(self, activity: Activity, dag: Dag) -> Iterator[Problem]:
        if activity.kernel:
            message = "a function runs in the calling process, so 'kernel' does not apply to it."
            yield dag.problem(activity, "kernel", message, is_warning=True)
        try:
            key = activity.call_key, dag.folder
            if (key, *activity.args) not in self._checked:
                if dag.folder not in self._folders:
                    self._folders.add(dag.folder)
                    modules.forget_shadowed(dag.folder)
                self._found[key] = self._find(activity, dag.folder, dag.activities.values())
                self._checked[(key, *activity.args)] = activity.call
            self._variables.expect(dag)
            self._add(activity, self._found[key])
        except NbdagError as error:
            yield dag.problem(activity, "call", str(error))

    def _add(self, activity: Activity, found: _Found) -> None:
        self._variables.add(activity, found.function)
        self._answers.add(activity.name, found.function, found.module_files)
        self._imports.add(activity.name, found.function, found.module_files)

    def functions(self) -> Iterable[object]:
        return [found.function for found in self._found.values()]

    def doubt_about(self, success: EarlierSuccess) -> Doubt | None:
        doubts = [self._imports.doubt_about(success)]
        for name, use in success.memory:
            if use in (SET, READ):
                doubts.append(self._variables.doubt_about(name, use, success))
            elif use != EMPTIES and success.run_id:
                doubts.append(self._answers.doubt_about(name, use, success.activity))
        return max(filter(None, doubts), key=lambda doubt: doubt.is_lost, default=None)

    def _find(
        self,
        activity: Activity,
        folder: Path,
        beside: Iterable[Activity],
        *,
        is_midway: bool = False,
    ) -> _Found:
        cwd = resolve_path(folder, activity.cwd or ".")  # for a module's own statements too
        with visiting(cwd):
            function = find_function(activity.call, self.context.namespace, folder)
        check_arguments(function, activity.args)
        if not modules.importable_name(function):  # which is loaded anew, whole
            refuse_old_code(function)
            refuse_old_values(function, self.context.namespace)
        reached = modules_used(function, self.context.namespace)
        jobs = [each.call for each in beside]
        forgets = not (self.context.is_dry or is_midway)
        cell_changes.refuse_lost(function, reached, jobs, forgets=forgets)
        set_up = set().union(*map(modules.set_up_by, reached))
        files = {n: m.file for n, m in modules.with_imports(map(sys.modules.get, reached)).items()}
        with visiting(cwd):
            tops = [queries.top_level(name, file) for name, file in files.items()]
        if any(each.queries or each.scans for each in tops):
            set_up.add((str(folder / digests.QUERY), digests.ABSENT))
        self._kept.add(function)
        return _Found(function, set_up, thread_settings(), old_code.edit_count, files)

    async def refresh(self, attempt: Attempt, *, follows_work: bool = False) -> None:
        """Find the function again, if its modules read something before the run changed it."""
        self._answers.note_use()
        self._imports.note_use()
        key = attempt.activity.call_key, attempt.folder
        task = attempt.activity_task
        async with self._refreshing:
            found = self._found[key]
            try:
                # Once, whatever its items then write. A nested DAG's retry has new results.
                if self._refreshed.get(task) is not attempt.results:
                    self._refreshed[task] = attempt.results
                    self._early_reads.refuse_old_answers(
                        found.function, found.module_files, follows_work=follows_work
                    )
                    self._forget_early_readers(found)
                if (cause := self._outdated.get(key)) and task not in self._refusals:
                    work = in_thread(lambda: self._find_again(attempt, cause))
                    self._found[key] = (await asyncio.wrap_future(work))._replace(
                        settings=found.settings  # which are the caller's thread's
                    )
                    self._add(attempt.activity, self._found[key])
                    del self._outdated[key]
            except NbdagError as error:
                self._refusals[task] = str(error)
        if task in self._refusals:
            raise NbdagError(self._refusals[task])

    def _forget_early_readers(self, found: _Found) -> None:
        if settings_files.has_early_reads():
            others = [each.function for each in self._found.values()]
            causes = self._early_reads.reload_for(found.function, found.module_files, others)
            for key, each in self._found.items() if causes else ():
                self._outdated.update((key, causes[n]) for n in each.module_files if n in causes)

    def _find_again(self, attempt: Attempt, cause: str) -> _Found:
        try:
            return self._find(attempt.activity, attempt.folder, [attempt.activity], is_midway=True)
        except NbdagError as error:
            raise NbdagError(f"{cause} {ADVICE} Importing it anew failed: {error}") from None

    def code(self, attempt: Attempt) -> Callable[..., Any]:
        return self._found[attempt.activity.call_key, attempt.folder].function

    async def run(self, attempt: Attempt, report: Reporter) -> Result:
        await self.refresh(attempt)  # another call's may have replaced a module meanwhile
        found = self._found[attempt.activity.call_key, attempt.folder]
        function, set_up, settings, edits, files = found
        watch = call_threads.Watch(
            self.context.run_id, attempt.folder, self._start, edit_count=edits, files=set(set_up)
        )
        self._early_reads.note_call(attempt.activity.name, function, files.values(), watch)
        old_code.guard_for(self)
        folder = _folder_of(function, attempt.activity, attempt.folder)
        spark = CallLink(self.context, report)
        leftovers = Leftovers(watch)
        call = _FunctionCall(folder, self._shared_loops[folder], report, spark, leftovers)
        is_secure, outer = attempt.activity.secure_output, call_threads.enclosing_calls()
        mask = Mask((self.context.secrets,), hides_all=is_secure)
        memory = self._answers.digests(files)

        def make() -> Result:
            for apply in settings:
                apply()
            with (
                self._variables.recording(attempt, function, watch, memory),
                calls.recording(function, watch, outer),
                printing_to(call.print, watch, mask),
                self._kept.in_use_by(function, attempt, watch),
            ):
                result = call.make(lambda: self._call(function, attempt))
            memory.update(self._imports.undoing(function, files, watch))
            return Result.failed(watch.refusal) if watch.refusal else result

        self._answers.begin(function, attempt)
        is_done = False
        report.began()
        report.cell(1, 1)  # so that the cell timeout holds for a function too
        ended = asyncio.wrap_future(in_thread(make))
        try:
            result = await asyncio.shield(ended)
            is_done = result.status is Status.SUCCEEDED
            if is_secure and result.warnings:
                result = structs.replace(result, warnings=(_WITHHELD,))
            for warning in result.warnings:
                report.note(warning)
            return result
        except asyncio.CancelledError:
            is_cancelling = call.stop()
            if await spark.end() or is_cancelling:  # an interrupted query raises in the function
                await asyncio.wait([ended], timeout=_UNWIND_SECONDS)
            if not ended.done():
                report.left_running("The function's thread", asyncio.wait([ended]))
            raise
        finally:
            self._answers.end(function, attempt, is_done=is_done)
            report.loaded(watch.files.copy())
            report.memory(memory.copy())
            await spark.end()

    def _call(self, function: Callable[..., Any], attempt: Attempt) -> Any:
        refuse_old_code(*attempt.args.values())
        is_displaced = len(self._folders) > 1 and modules.is_forgotten_scope(
            getattr(inspect.unwrap(function), "__globals__", {})
        )
        # Another folder's modules have taken the names of its own, and pickle goes by name.
        if is_displaced and call_threads.is_alone_in(attempt.folder):
            modules.forget_shadowed(attempt.folder)
            function = find_function(attempt.activity.call, self.context.namespace, attempt.folder)
        return function(**attempt.args)

    async def close(self) -> None:
        old_code.release(self)
        for loop in self._shared_loops.values():
            loop.close()


def _folder_of(function: Callable[..., Any], activity: Activity, folder: Path) -> Path | None:
    """Where a function works. A step of nbdag's own, such as `wait`, works anywhere."""
    is_step = str(getattr(function, "__module__", "")).startswith("nbdag.")
    return None if is_step else resolve_path(folder, activity.cwd or ".")


class _FunctionCall:
    """One call of a function, whose printed output goes to the attempt's log."""

    def __init__(
        self,
        folder: Path | None,
        shared_loop: _SharedLoop,
        report: Reporter,
        spark: CallLink,
        leftovers: Leftovers,
    ) -> None:
        self._shared_loop, self._report, self._spark = shared_loop, report, spark
        self._folder, self._leftovers = folder, leftovers
        self._runner_loop = asyncio.get_running_loop()
        self._backlog = threading.Semaphore(256)  # a flood of prints waits for the runner
        self._task: asyncio.Task[Any] | None = None
        self._is_stopped = False

    def make(self, function: Callable[[], Any]) -> Result:
        inside_function.set(True)
        with ExitStack() as stack:
            try:
                if self._folder:
                    work_in(self._folder)
                stack.enter_context(self._spark.in_use(has_own_spark=current_host() is not None))
                value = function()
                if inspect.isawaitable(value):
                    value, error = self._shared_loop.run(self._follow(value))
                    if error:
                        raise error
                result = Result.succeeded(None if value is None else exit_string(value))
            except BaseException as error:
                result = _result_of(error)
            self._leftovers.wait(lambda: not self._is_stopped, self._note, once=bool(result.error))
        return structs.replace(result, warnings=tuple(self._leftovers.warnings))

    def _note(self, text: str) -> None:
        with suppress(RuntimeError):  # the run is over
            self._runner_loop.call_soon_threadsafe(self._report.note, text)

    def stop(self) -> bool:
        """Stop logging, and cancel the call if it is a coroutine. Returns whether it is one."""
        self._is_stopped = True
        if task := self._task:
            task.get_loop().call_soon_threadsafe(task.cancel)
        return task is not None

    async def _follow(self, awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
        self._task = asyncio.current_task()
        if self._is_stopped:
            self.stop()
        try:
            return await awaitable, None
        except BaseException as error:  # SystemExit would end the loop that other calls share
            return None, error

    def print(self, text: str) -> None:
        while not self._is_stopped:
            if self._backlog.acquire(timeout=1):
                with suppress(RuntimeError):  # the run is over
                    self._runner_loop.call_soon_threadsafe(self._deliver, text)
                return

    def _deliver(self, text: str) -> None:
        self._backlog.release()
        self._report.output(text)


class _SharedLoop:
    """One loop for a folder's async calls, so that they can share locks, queues and clients.

    Its thread inherits the working directory of the first call, which starts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, coroutine: Any) -> Any:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=self._serve, args=[self._loop], daemon=INHERITED_DAEMON
                ).start()
            pending = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        return pending.result()

    def close(self) -> None:
        with self._lock:
            if self._loop:
                self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None

    @staticmethod
    def _serve(loop: asyncio.AbstractEventLoop) -> None:
        loop.run_forever()
        if leftovers := asyncio.all_tasks(loop):
            for task in leftovers:
                task.cancel()
            loop.run_until_complete(asyncio.wait(leftovers))
        loop.close()


def _result_of(error: BaseException) -> Result:
    error = first_exit(error)
    if isinstance(error, ExitSignal):
        return Result.succeeded(error.value)
    if isinstance(error, SystemExit):
        failure = system_exit_failure(error)
        return Result.failed(failure) if failure else Result.succeeded()
    if isinstance(error, NbdagError):
        return Result.failed(str(error))
    headline = f"{type(error).__name__}: {error}"
    if isinstance(error, pickle.PicklingError) and "not the same object" in headline:
        headline += ". Do the folders of two DAGs have a module of that name? Rename one."
    if "SQLite objects created in a thread" in headline:
        headline += " Each call has a thread of its own, so connect inside the function."
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename not in _OWN_FILES]
    return Result.failed(Failure(headline, "".join(report.format())))
