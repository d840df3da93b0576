"""Decide for each task whether it runs, takes an earlier result, or follows an earlier job."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from nbdag.errors import NbdagError
from nbdag.model.backend import Attempt, Backend, Doubt, EarlierSuccess
from nbdag.model.dag import Activity
from nbdag.model.results import Fingerprint, Result, Status, TaskId
from nbdag.model.snapshot import RunSnapshot, TaskState
from nbdag.run_history.cache.digests import Digester, FileDigests, digest_files
from nbdag.run_history.cache.fingerprints import CodeDigests, Fingerprinter, Part
from nbdag.run_history.cache.first_release import FirstRelease
from nbdag.run_history.cache.function_states import Change, FunctionStates
from nbdag.run_history.cache.loaded_files import LoadedFiles
from nbdag.run_history.cache.records import (
    Overwritten,
    PriorTask,
    RecentTasks,
    ResumedTasks,
    overwritten_error,
    why_changed,
)
from nbdag.runtime import digests, loaded
from nbdag.runtime.digests import LoadedFile


@dataclass
class PriorRuns:
    """All that one run knows of those before it."""

    run_id: str
    digester: Digester
    files: LoadedFiles
    records: ResumedTasks | None  # if it resumes
    recent: RecentTasks  # as far back as the cache looks
    every_run: RecentTasks
    doubt_about: Callable[[EarlierSuccess], Doubt | None]
    #: The activities whose work the user knows to be intact.
    vouched: Collection[str] = ()
    #: If given, overwritten work is listed here and reused. Otherwise it is refused.
    overwritten: list[Overwritten] | None = None

    def __post_init__(self) -> None:
        self.code = CodeDigests(self.digester)
        self.functions = FunctionStates(self.digester)
        self.declared = FileDigests()
        self.first_release = FirstRelease(self.digester.secrets)


@dataclass(slots=True)
class CacheDecision:
    fingerprint: Fingerprint
    why: str = ""  # it runs, where it might have been reused
    reused: Result | None = None
    open_job: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    is_intact: bool | None = None  # by a nested DAG's own `outputs`, if they were compared
    #: What the attempt has loaded, and the notebooks that it has run, at any depth.
    loaded: set[LoadedFile] = field(default_factory=set)
    called: set[tuple[str, str, str | None]] = field(default_factory=set)
    memory: dict[str, str] = field(default_factory=dict)
    inner: list[Part] = field(default_factory=list)  # the origins of a nested DAG's tasks


class _Compared(NamedTuple):
    """A task's record and its attempt. Their `code` is alike if only the run has changed it."""

    record: PriorTask
    then: Fingerprint | None
    now: Fingerprint
    change: Change | None  # if it is a function's


class ResultCache:
    """The reusable results for one DAG. It hears of a task's end before any dependant starts."""

    def __init__(
        self,
        prior: PriorRuns,
        *,
        forced: frozenset[str] = frozenset(),
        unread: frozenset[str] = frozenset(),
        outer: CacheDecision | None = None,
        caller: CacheDecision | None = None,
        may_reuse: bool = True,
        caches_all: bool = False,
        is_intact: bool = False,
        is_after_work: bool = False,
    ) -> None:
        """Serve one DAG of a run. The `forced` activities run whatever has been recorded.

        The `unread` ones can be resumed without their secure exit values, which nothing reads.
        `outer` is the attempt whose whole work this DAG is, and `caller` one that runs it midway.
        """
        self._prior, self._forced, self._outer, self._caller = prior, forced, outer, caller
        self._may_reuse, self._caches_all, self._is_intact = may_reuse, caches_all, is_intact
        self._unread = unread
        self._fingerprinter = Fingerprinter(prior.digester, outer.fingerprint if outer else None)
        self._decisions: dict[TaskId, CacheDecision] = {}
        self._worked: set[str] = set()
        self._is_after_work = is_after_work
        self._after_work: set[str] = set()  # those that have worked, and all downstream of them
        self._parts: defaultdict[str, list[Part]] = defaultdict(list)

    async def lookup(self, attempt: Attempt, backend: Backend | None) -> CacheDecision:
        """Decide whether an attempt runs. `backend` is None for a nested DAG."""
        warnings: list[str] = []
        inputs = await self._digest(attempt, attempt.inputs, warnings)
        is_cached = self._caches(attempt.activity)
        code = self._prior.code.of(attempt, backend, is_cached=is_cached) if backend else None
        fingerprint = self._fingerprinter.of(attempt, code.digest if code else "", inputs)
        if backend and attempt.activity.call is not None:
            fingerprint = self._prior.functions.added_to(fingerprint, attempt, backend)
        decision = self._decisions[attempt.task] = CacheDecision(fingerprint, warnings=warnings)
        if code and self._caller:
            self._caller.called.add((str(attempt.folder), attempt.path or "", code.digest))
        if attempt.number == 1 and self._reuses(attempt.activity):
            if self._prior.records:
                await self._resume(attempt, backend, decision, self._prior.records)
            if is_cached and not (decision.reused or decision.open_job):
                if code is None or code.is_seen:
                    await self._look_in_cache(attempt, backend, decision)
                else:
                    warnings.append(
                        "It is not cached: its backend cannot see whether it was edited."
                    )
        if decision.reused is None:
            self._worked.add(attempt.activity.name)
        return decision

    def close(self) -> None:
        """Call this on the outermost one, when the run's work has ended."""
        self._prior.functions.close(self._prior.run_id)

    def follows_work(self, activity: Activity) -> bool:
        """Whether anything upstream, also of an enclosing DAG, has done its work in this run."""
        return self._is_after_work or not self._after_work.isdisjoint(activity.dependencies)

    async def finished(self, attempt: Attempt) -> list[str]:
        """Record what a successful attempt left behind, and give any warnings."""
        warnings: list[str] = []
        decision = self._decisions[attempt.task]
        decision.fingerprint = structs.replace(
            self._prior.files.kept_in(decision.fingerprint, decision.loaded),
            called=tuple(sorted(decision.called, key=str)),
            memory=tuple(sorted(decision.memory.items())),
            outputs=None,  # as it stays if the run is stopped meanwhile
        )
        outputs = await self._digest(attempt, attempt.outputs, warnings)
        decision.fingerprint = structs.replace(decision.fingerprint, outputs=outputs)
        return warnings

    def ended(self, task: TaskId, activity: Activity, result: Result) -> Fingerprint | None:
        """Record a task's end, and give the fingerprint under which its result may be reused."""
        decision, name = self._decisions.pop(task, None), activity.name
        if decision:
            if result.is_secure and result.exit_value is not None:
                digest = self._prior.digester.digest(result.exit_value, is_secret=True)
                decision.fingerprint = structs.replace(decision.fingerprint, secure_exit=digest)
            parts = [Part.of(decision.fingerprint, result)]
            parts += () if decision.fingerprint.outputs else decision.inner
            self._parts[name] += parts
            if self._outer:
                self._outer.inner += (Part("", part.origin or part.effect) for part in parts)
            # They are also the code of whatever started this DAG, in this run or outside it.
            loaded.add(decision.loaded)
            if self._caller:
                self._caller.loaded |= decision.loaded
                self._caller.called |= decision.called
        if isinstance(task[-1], str):
            if (name in self._worked and not result.reused_from) or self.follows_work(activity):
                self._after_work.add(name)
            worked_in = result.reused_from or (self._prior.run_id if name in self._worked else None)
            self._fingerprinter.ended(activity, result, worked_in, self._parts.pop(name, []))
        return decision.fingerprint if decision and result.status is Status.SUCCEEDED else None

    def carry_over(self, name: str, task: TaskState) -> None:
        """Take an activity's earlier result as it stands, without comparing anything."""
        for each in _tasks_within(task):
            if (fingerprint := PriorTask("", each).fingerprint) and each.result:
                part = Part.of(fingerprint, each.result)
                is_inner = each.outline is not task.outline
                self._parts[name].append(Part("", part.origin or part.effect) if is_inner else part)

    def overwritten_in(self, run_id: str, task: TaskState) -> Overwritten | None:
        """The first overwritten part of an activity that is carried over from a run."""
        done = (PriorTask(run_id, each) for each in _tasks_within(task) if each.fingerprint)
        return next(filter(None, map(self._prior.every_run.overwritten, done)), None)

    def doubtful_in(
        self, run: RunSnapshot, task: TaskState, *, has_outputs: bool, is_continued: bool
    ) -> Overwritten | None:
        """Likewise the first part whose work this process lacks.

        If functions that the run left undone are to follow, a watermark must not have moved either.
        """
        for each in (each for each in _tasks_within(task) if each.fingerprint):
            doubt = self._prior.doubt_about(PriorTask(run.id, each).success(has_outputs))
            if not doubt and is_continued and each.fingerprint and each.fingerprint.source != "":
                doubt = self._prior.files.moved_state(each.fingerprint, [run])
            if doubt:
                return Overwritten(str(task.id[0]), run.id, "", doubt)
        return None

    def within(self, attempt: Attempt, file: Path | None = None) -> ResultCache:
        """The cache for the DAG that an attempt is about to run as its whole work."""
        decision, activity = self._decisions[attempt.task], attempt.activity
        if file and self._caller:
            self._caller.loaded.add((str(file), digests.file_digest(str(file))))
        return ResultCache(
            self._prior,
            outer=decision,
            caller=self._caller,
            may_reuse=self._reuses(activity) and decision.is_intact is not False,
            caches_all=self._caches(activity),
            is_intact=self._is_intact or bool(decision.is_intact),
            is_after_work=self.follows_work(activity),
        )

    def called_by(self, attempt: Attempt) -> ResultCache:
        """The cache for a DAG that a notebook runs midway. It reuses nothing."""
        return ResultCache(self._prior, caller=self._decisions[attempt.task], may_reuse=False)

    async def _digest(
        self, attempt: Attempt, declared: Sequence[str], warnings: list[str]
    ) -> str | None:
        if not declared:
            return ""
        try:
            return await asyncio.to_thread(
                digest_files, attempt.folder, declared, self._prior.declared
            )
        except NbdagError as error:
            warnings.append(f"Its result cannot be reused, because {error}.")
            return None

    def _reuses(self, activity: Activity) -> bool:
        return self._may_reuse and activity.name not in self._forced

    def _caches(self, activity: Activity) -> bool:
        return activity.cache or self._caches_all

    async def _resume(
        self,
        attempt: Attempt,
        backend: Backend | None,
        decision: CacheDecision,
        records: ResumedTasks,
    ) -> None:
        record = records.take(attempt.task, decision.fingerprint)
        if record is None:
            decision.why = "it has not run yet"
            return
        needs_value = attempt.activity.name not in self._unread
        unusable = record.why_not_reusable(needs_value=needs_value)
        then, now, change = record.fingerprint, decision.fingerprint, None
        if backend and then and then.source != "" and now.source != "":
            runs = backend.context.earlier_runs
            if (change := self._prior.functions.change(attempt, then, now, runs)) == Change():
                then, now = (structs.replace(each, code="same") for each in (then, now))
        compared = _Compared(record, then, now, change)
        is_kept = not unusable and self._is_users_choice(attempt, compared, records)
        changed = None if is_kept else self._why_not_resumed(attempt, backend, decision, compared)
        decision.why = unusable or changed or ""
        if not decision.why:
            if is_kept or await self._still_holds(attempt, backend, decision, record):
                if found := self._overwritten(attempt, record, self._prior.every_run):
                    self._refuse(found)
                self._reuse(decision, record)
        elif record.open_job and changed:
            decision.warnings.append(
                f"It is submitted anew because {changed}. "
                f"The job that run {record.run_id} submitted may still be going."
            )
        elif record.open_job:
            decision.open_job = record.open_job
            decision.why = f"it follows the job that run {record.run_id} submitted"

    def _is_users_choice(
        self, attempt: Attempt, compared: _Compared, records: ResumedTasks
    ) -> bool:
        """Whether a success may still hold, so that repeating it could skip or double data."""
        record, then, now, change = compared
        if not (then and record.task.fingerprint) or then.code == "":
            return False
        files = self._prior.files
        is_changed = bool(then.memory) and (then.code != now.code or bool(files.why_changed(then)))
        success = record.success(bool(attempt.outputs) or self._is_intact)
        doubt = self._prior.doubt_about(success._replace(is_changed=is_changed))
        if not (doubt := doubt or files.doubt_about(then, now, records.runs, change)):
            return False
        if any(isinstance(part, str) for part in attempt.task[1:]):
            doubt = doubt._replace(maker="")  # the whole nested DAG would run again
        alike = structs.replace(then, code="", inputs=now.inputs if then.code else then.inputs)
        if why_changed(alike, structs.replace(now, code=""), by_lineage=True):
            return False
        if attempt.task[0] not in self._prior.vouched:
            self._refuse(Overwritten(str(attempt.task[0]), record.run_id, "", doubt))
        return True

    def _why_not_resumed(
        self,
        attempt: Attempt,
        backend: Backend | None,
        decision: CacheDecision,
        compared: _Compared,
    ) -> str | None:
        record, then, now, _ = compared
        task = record.task
        is_older = then and then.origin is None and now.origin is not None
        if (
            then
            and is_older
            and task.outline.dependencies.keys() == {*attempt.activity.dependencies}
        ):
            # nbdag 0.1.0 digested the results upstream otherwise. The lineage shows the same.
            then = structs.replace(then, upstream=now.upstream)
        if not (then and backend and _lacks_loaded(record, backend)):
            return why_changed(then, now, by_lineage=True)
        if changed := why_changed(structs.replace(then, code=now.code), now, by_lineage=True):
            return changed
        since = self._prior.every_run.began(record)
        if changed := self._prior.first_release.why_changed(then, since, attempt, backend):
            decision.warnings.append(
                f"It runs again, because {changed}. The nbdag that first ran it did not record "
                "what it loaded."
            )
        return changed

    async def _look_in_cache(
        self, attempt: Attempt, backend: Backend | None, decision: CacheDecision
    ) -> None:
        first_reason = None
        for record in self._prior.recent.like(attempt.task, decision.fingerprint):
            changed = why_changed(record.fingerprint, decision.fingerprint, by_lineage=False)
            if backend and _lacks_loaded(record, backend):
                changed = "the files that it loaded were not recorded"
            if not (reason := record.why_not_reusable() or changed):
                if await self._still_holds(attempt, backend, decision, record):
                    success = record.success(bool(attempt.outputs) or self._is_intact)
                    if doubt := self._prior.doubt_about(success._replace(run_id="")):
                        decision.why = f"it succeeded in run {record.run_id}, but {doubt.reason}"
                    elif found := self._overwritten(attempt, record, self._prior.recent):
                        decision.why = f"run {found.repeated_in} may have overwritten its work"
                    elif whole := self._prior.recent.whole(record):
                        self._reuse(decision, whole)
                return
            first_reason = first_reason or reason
            if not changed:
                break  # it has run since its success, and may have undone it
        decision.why = decision.why or first_reason or "it has no success with these arguments"

    async def _still_holds(
        self, attempt: Attempt, backend: Backend | None, decision: CacheDecision, record: PriorTask
    ) -> bool:
        """Compare what a success wrote, ran and loaded. A nested DAG is reused part by part."""
        then = record.fingerprint or decision.fingerprint
        outputs = await self._digest(attempt, attempt.outputs, [])
        if outputs is None or outputs != then.outputs:
            decision.why, decision.is_intact = "its outputs are missing or changed", False
            return False
        decision.is_intact = True if attempt.outputs else None
        if backend is None:
            return False
        if _lacks_loaded(record, backend):
            return True  # only a resume comes this far, and it has compared the code
        changed = self._prior.files.why_changed(then) if backend.reports_loaded else None
        for folder, path, code in then.called:
            if code is None or code != self._prior.code.of_called(attempt, backend, folder, path):
                changed = f"{path!r}, which it runs, changed"
        decision.why = changed or decision.why
        return changed is None

    def _overwritten(
        self, attempt: Attempt, record: PriorTask, runs: RecentTasks
    ) -> Overwritten | None:
        is_intact = attempt.outputs or self._is_intact or attempt.task[0] in self._prior.vouched
        return None if is_intact else runs.overwritten(record)

    def _refuse(self, found: Overwritten) -> None:
        if self._prior.overwritten is None:  # it happened after this run began
            raise overwritten_error([found])
        self._prior.overwritten.append(found)

    def _reuse(self, decision: CacheDecision, record: PriorTask) -> None:
        now = decision.fingerprint
        then = record.fingerprint or now
        decision.reused = record.reused
        decision.fingerprint = structs.replace(
            then, upstream=now.upstream, lineage=now.lineage, origin=now.origin
        )
        decision.loaded.update(self._prior.files.of(then))


def _lacks_loaded(record: PriorTask, backend: Backend) -> bool:
    """Whether it is a success from nbdag 0.1.0 that would now say what it loaded."""
    success = record.task.fingerprint
    return bool(success and success.loaded is None and backend.reports_loaded)


def _tasks_within(task: TaskState) -> Iterator[TaskState]:
    """A task, its items, and the tasks of its nested DAG unless `outputs` stand for those."""
    yield task
    fingerprint = PriorTask("", task).fingerprint
    if fingerprint is None or (fingerprint.code == "" and not fingerprint.outputs):
        for child in task.children.values():
            yield from _tasks_within(child)
