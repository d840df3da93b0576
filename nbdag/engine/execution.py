"""Execute a plan: record its start, show it, and run its DAG on a thread and a loop of its own."""

from __future__ import annotations

import asyncio
import atexit
import threading
import time
import traceback
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial

from msgspec import structs

from nbdag import views
from nbdag.backends.local.kept_kernels import end_kept_kernels, outlast_run
from nbdag.engine.overwritten import refuse_overwritten
from nbdag.engine.recorder import Recorder, log_event
from nbdag.engine.runner import DagRunner, RunState, effective_concurrency
from nbdag.model import events
from nbdag.model.results import Failure, Result
from nbdag.planning.plan import RunPlan
from nbdag.platforms import current_host
from nbdag.run_history.queries import empty_snapshot
from nbdag.run_history.writer import RunFolder
from nbdag.runtime import call_threads
from nbdag.values.secrets import of_live_runs

_EXIT_TIMEOUT_SECONDS = 30
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.01, 0.5  # while a run waits for its turn


class RunThread:
    """One run's execution. Making it records the run's start, or raises and leaves no trace."""

    def __init__(self, plan: RunPlan, *, background: bool) -> None:
        refuse_overwritten(plan)
        end_kept_kernels()
        for backend in plan.planner.backends:
            backend.warm_up()
        self._plan, self._state = plan, _open_run(plan)
        self._enclosing_calls = call_threads.enclosing_calls()
        self.recorder = recorder = self._state.recorder
        # A stock kernel's client needs a selector, which is not the default on Windows.
        self._loop = asyncio.SelectorEventLoop()
        self._cancellation: asyncio.Future[str] = self._loop.create_future()
        self._thread = threading.Thread(target=self._main, name="nbdag-runner", daemon=True)
        self._outlasting: list[asyncio.Task[None]] = []
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()  # so that no waiter can cancel it
        recorder.on_store_error = lambda: self.cancel("the run could not be recorded")
        # On a platform, stopping would throw away hours of work, or leave it running unwatched.
        recorder.outlasts_store = current_host() is not None or any(
            backend.runs_on_platform for backend in plan.planner.backends
        )
        self._is_background, self._view = background, None
        if not plan.options.quiet:
            options = plan.options.for_view(background=background)
            try:
                self._view = views.open_view(recorder.snapshot, options, self.cancel)
            except BaseException:
                recorder.files.discard()  # or it would keep its turn while this process lives
                raise
            recorder.listeners.append(self._view.notify)

    def start(self) -> None:
        atexit.register(self._stop_at_exit)
        self._thread.start()

    def join(self, timeout: float | None = None) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def cancel(self, reason: str = "the run was cancelled") -> None:
        with suppress(RuntimeError):  # the run is over and its loop closed
            self._loop.call_soon_threadsafe(self._request_cancellation, reason)

    def close_view(self) -> None:
        """Draw the run's end. A blocking run's caller does this, so that it lands in its cell."""
        if self._view:
            self._view.close()

    def _request_cancellation(self, reason: str) -> None:
        if not self._cancellation.done():
            self._cancellation.set_result(reason)

    def _stop_at_exit(self) -> None:
        self.cancel("the process that ran it ended")
        self.join(_EXIT_TIMEOUT_SECONDS)

    def _main(self) -> None:
        of_live_runs.add(self.recorder.secrets)
        call_threads.work_for(self._enclosing_calls)
        try:
            with closing(self.recorder):
                self._loop.run_until_complete(self._run())
            atexit.unregister(self._stop_at_exit)
            if self._is_background:
                self.close_view()
        finally:
            of_live_runs.discard(self.recorder.secrets)
            if self._outlasting:
                threading.Thread(target=self._serve_kept_kernels, daemon=True).start()
            else:
                self._loop.close()
            self.done.set_result(None)

    def _serve_kept_kernels(self) -> None:
        with closing(self._loop):
            self._loop.run_until_complete(asyncio.wait(self._outlasting))
            self._loop.run_until_complete(_cancel_other_tasks())

    async def _run(self) -> None:
        plan, recorder = self._plan, self.recorder
        try:
            runner = DagRunner(plan.dag, plan.parameters, self._state)
            self._cancellation.add_done_callback(lambda reason: runner.cancel(reason.result()))
            try:
                await self._await_turn()
                result = await runner.run()
            finally:
                await asyncio.gather(*(backend.close() for backend in plan.planner.backends))
                self._state.cache.close()
                self._outlasting = outlast_run()
                if not self._outlasting:
                    await _cancel_other_tasks()
        except Exception as error:
            message = f"nbdag itself failed: {type(error).__name__}: {error}"
            result = Result.failed(Failure(message, traceback.format_exc()))
        was_recorded = recorder.store_error is None
        if not was_recorded:
            result = Result.failed(str(recorder.store_error))
        recorder.emit(events.RunEnded(time.time(), recorder.masked(result)))
        if was_recorded and recorder.store_error:  # only its end is missing, so its outcome stands
            recorder.note((), str(recorder.store_error))

    async def _await_turn(self) -> None:
        """Wait until no run with the same parameters is ahead, or this one is cancelled."""
        named, pause = None, _FIRST_POLL_SECONDS
        while not self._cancellation.done() and (ahead := _runs_ahead(self._plan, self.recorder)):
            if named != ahead[0]:
                named = ahead[0]
                self.recorder.note(
                    (),
                    f"Waiting for run {named}, which has the same parameters. To let such runs "
                    "go on at once, give the DAG 'allowOverlap: true'.",
                )
            await asyncio.wait([self._cancellation], timeout=pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)


def _runs_ahead(plan: RunPlan, recorder: Recorder) -> list[str]:
    return [] if plan.dag.allow_overlap else recorder.files.turn.ahead(call_threads.outer_runs())


def _open_run(plan: RunPlan) -> RunState:
    context, resume = plan.context, plan.resume
    cache, expected = plan.result_cache(), resume.expected_seconds()
    turn_key = resume.turn_key(plan.dag, plan.parameters, context.secrets)
    files = RunFolder(context.home, context.run_id, turn_key)
    try:
        recorder = Recorder(empty_snapshot(files.path), files, context.secrets)
        state = RunState(plan.planner, recorder, cache, resume.selection.settled, expected)
        _record_start(plan, recorder, state.expected_in(plan.dag))
    except BaseException:
        files.discard()
        raise
    return state


def _record_start(plan: RunPlan, recorder: Recorder, expected_seconds: dict[str, float]) -> None:
    dag, secrets, run_id = plan.dag, plan.context.secrets, plan.context.run_id
    recipe = plan.resume.resume_info(dag, plan.parameters, list(plan.options.parameters), secrets)
    if beside := recorder.files.turn.beside:
        recipe = structs.replace(recipe, beside=beside, waits=bool(_runs_ahead(plan, recorder)))
    started = events.RunStarted(
        time.time(),
        run_id,
        name=plan.resume.identity.name,
        concurrency=effective_concurrency(dag),
        parameters=secrets.preview_arguments(plan.parameters),
        activities=events.outline(dag, secrets, expected_seconds),
        recipe=recipe,
    )
    recorder.emit(started)
    if recorder.store_error:
        raise recorder.store_error
    plan.resume.claim()
    # Only now is it a run that others should hear of.
    recorder.listeners.append(partial(log_event, run_id))
    if plan.options.on_event:
        recorder.listeners.append(plan.options.on_event)
    recorder.tell_listeners(started)
    for warning in plan.warnings:
        recorder.note((), str(warning))


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
