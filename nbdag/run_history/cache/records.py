"""What earlier runs recorded of each task, and whether that still holds."""

from __future__ import annotations

import itertools
import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from nbdag.errors import NbdagError
from nbdag.limits import MB
from nbdag.model.backend import Doubt, EarlierSuccess
from nbdag.model.results import Fingerprint, Result, Status, TaskId
from nbdag.model.snapshot import RunSnapshot, TaskState
from nbdag.utils import listed

_MOST_RESULTS_HELD = 16 * MB
_NOT_KEPT = "it is secure, so the run that did the work did not keep it."


@dataclass(frozen=True, eq=False)
class PriorTask:
    run_id: str
    task: TaskState

    @property
    def fingerprint(self) -> Fingerprint | None:
        attempts = self.task.attempts
        return self.task.fingerprint or (attempts[-1].fingerprint if attempts else None)

    @property
    def reused(self) -> Result:
        """Its result, as a later run takes it over."""
        result = self.task.result or Result(Status.CANCELLED)
        if result.is_secure:  # the store has only the mask
            result = structs.replace(result, exit_value=None, exit_value_unknown=_NOT_KEPT)
        return structs.replace(result, reused_from=result.reused_from or self.run_id)

    @property
    def open_job(self) -> dict[str, Any] | None:
        """The handle of a remote job whose end it never saw."""
        is_open = self.task.attempts and self.task.status is not Status.SUCCEEDED
        last = self.task.attempts[-1] if is_open else None
        return last.handle if last and (last.ended is None or last.left_running) else None

    def success(self, has_outputs: bool) -> EarlierSuccess:
        name = next(part for part in reversed(self.task.id) if isinstance(part, str))
        memory = self.task.fingerprint.memory if self.task.fingerprint else ()
        return EarlierSuccess(name, str(self.reused.reused_from), memory, has_outputs)

    def why_not_reusable(self, *, needs_value: bool = True) -> str | None:
        if self.task.is_stub:
            return "it was stubbed"
        if self.task.status is not Status.SUCCEEDED:
            return "it failed" if self.task.status is Status.FAILED else "it never finished"
        if self.task.is_masked:
            return "its result held a secret, and was not kept whole"
        if needs_value and self.task.result and self.task.result.is_secure:
            return "its exit value is secure, and was not kept"
        return None if self.task.fingerprint else "its result was not kept whole"


def why_changed(then: Fingerprint | None, now: Fingerprint, *, by_lineage: bool) -> str | None:
    if then is None:
        return "its code was not recorded"
    # If nothing upstream has run again, its results are the same even where they have no digest.
    if by_lineage and then.upstream is None and now.upstream is None:
        then, now = (structs.replace(each, upstream="") for each in (then, now))
    for what, before, after in (
        ("its code", then.code, now.code),
        ("its arguments", then.args, now.args),
        ("a result upstream", then.upstream, now.upstream),
        ("its inputs", then.inputs, now.inputs),
    ):
        if before is None or after is None:
            return f"{what} cannot be compared"
        if before != after:
            return f"{what} changed"
    if by_lineage:
        return "something upstream ran again" if then.lineage != now.lineage else None
    if then.origin is None or now.origin is None:
        return "the work upstream cannot be compared"
    return "the code or arguments upstream changed" if then.origin != now.origin else None


class ResumedTasks:
    """The latest record of each task in a chain of resumed runs."""

    def __init__(self, runs: Sequence[RunSnapshot]) -> None:
        self.runs = runs
        self._by_task: dict[TaskId, PriorTask] = {}
        self._items: defaultdict[tuple[object, ...], list[PriorTask]] = defaultdict(list)
        self._taken: set[PriorTask] = set()
        for run in runs:
            for task in run.tasks.values():
                if (task.attempts or task.fingerprint) and task.id not in self._by_task:
                    record = self._by_task[task.id] = PriorTask(run.id, task)
                    if record.fingerprint and _is_within_item(task.id):
                        self._items[_item_key(task.id, record.fingerprint)].append(record)

    def take(self, task: TaskId, now: Fingerprint) -> PriorTask | None:
        """Take a task's record. An item is matched by its arguments, since its list may change."""
        own = self._by_task.get(task)
        if not _is_within_item(task):
            return own
        alike = self._items.get(_item_key(task, now), [])
        is_in_place = own and own.fingerprint and own.fingerprint.args == now.args
        if own and is_in_place and own not in self._taken:
            found: PriorTask | None = own
        else:
            while alike and alike[0] in self._taken:
                alike.pop(0)
            found = alike[0] if alike else None
        if found:
            self._taken.add(found)
        return found


class Overwritten(NamedTuple):
    """Work of one run that another has repeated in another way."""

    activity: str  # of the outermost DAG
    done_in: str
    repeated_in: str
    doubt: Doubt | None = None  # if it is instead unclear whether the work should be repeated


def overwritten_error(found: Sequence[Overwritten]) -> NbdagError:
    names = sorted({each.activity for each in found})
    later, earlier = (
        listed(sorted({getattr(each, part) for each in found} - {""}), " and ")
        for part in ("repeated_in", "done_in")
    )
    activities, flag_value = listed(list(map(repr, names)), ", "), shlex.quote(",".join(names))
    doubts = [each.doubt for each in found if each.doubt]
    if len(doubts) == len(found):
        reasons = listed(sorted({each.reason for each in doubts}), " and ")
        advice = " ".join(sorted({each.advice for each in doubts} - {""}))
        first = {(each.doubt and each.doubt.maker) or each.activity for each in found}
        if any(each.is_lost for each in doubts):
            ways = (
                f"To do the work again, add --rerun {flag_value}. To go on without it, add "
                f"--reuse {flag_value}."
            )
        else:
            ways = (
                "Repeating the work could add its rows twice, or skip those before a watermark. "
                f"To keep the work, add --reuse {flag_value}. To do it again, add "
                f"--rerun {shlex.quote(','.join(sorted(first)))}."
            )
        return NbdagError(
            f"{activities} succeeded in run {earlier}, but {reasons}. {ways} "
            f"In Python, those are reuse= and rerun=. {advice}".rstrip()
        )
    return NbdagError(
        f"Run {later} has repeated {activities} with other arguments or "
        f"code, or without finishing, and may have overwritten the work of run {earlier}. No "
        "declared 'outputs' show that work intact. To do it again, add "
        f"--rerun {flag_value}. If you know that it is intact, add --reuse {flag_value}. "
        "In Python, those are rerun= and reuse=."
    )


@dataclass
class _ActivityWork:
    """What one run holds of one activity."""

    by_args: dict[str | None, list[PriorTask]] = field(default_factory=dict)
    attempted: set[str | None] = field(default_factory=set)  # the arguments that it ran with
    ended: float = 0  # its last attempt


class _RunWork(NamedTuple):
    id: str
    started: float
    beside: tuple[str, ...]
    activities: dict[tuple[object, ...], _ActivityWork]

    @classmethod
    def of(cls, run: RunSnapshot) -> _RunWork:
        activities: dict[tuple[object, ...], _ActivityWork] = {}
        for task in run.tasks.values():
            record = PriorTask(run.id, task)
            if fingerprint := record.fingerprint:
                work = activities.setdefault(_activity_key(task.id), _ActivityWork())
                work.by_args.setdefault(fingerprint.args, []).append(record)
                if task.attempts:
                    work.attempted.add(fingerprint.args)
                    work.ended = max(work.ended, task.attempts[-1].ended or math.inf)
        return cls(run.id, run.started or 0, run.resume_info.beside, activities)


class RecentTasks:
    """The tasks of a DAG's recent runs. A run is read only if the later ones leave a doubt."""

    def __init__(
        self, runs: Iterable[RunSnapshot], read: Callable[[list[Path]], Iterator[RunSnapshot]]
    ) -> None:
        self._unread, self._read_folders = iter(runs), read
        self._read: list[_RunWork] = []
        self._held = 0
        self._emptied: dict[str, Path] = {}  # the folders of the runs whose results were let go
        self._read_again: dict[str, RunSnapshot | None] = {}

    def whole(self, record: PriorTask) -> PriorTask | None:
        """A record with its result's values, or None if its run has been removed since."""
        if (folder := self._emptied.get(record.run_id)) is None:
            return record
        if record.run_id not in self._read_again:
            self._read_again[record.run_id] = next(self._read_folders([folder]), None)
        run = self._read_again[record.run_id]
        return PriorTask(run.id, run.tasks[record.task.id]) if run else None

    def like(self, task: TaskId, now: Fingerprint) -> Iterator[PriorTask]:
        """The records of the same task and arguments, newest first."""
        for run in self._runs():
            if work := run.activities.get(_activity_key(task)):
                yield from work.by_args.get(now.args, [])[-1:]

    def began(self, record: PriorTask) -> float:
        """A time no later than the start of a success's work, in whichever run did that."""
        if record.task.attempts:
            return record.task.attempts[-1].started
        return next((run.started for run in self._runs() if run.id == record.reused.reused_from), 0)

    def overwritten(self, record: PriorTask) -> Overwritten | None:
        """Whether the last run to do a success's activity may have left something else behind."""
        task, then = record.task.id, record.fingerprint
        key, done_in = _activity_key(task), str(record.reused.reused_from)
        own = self._work(record.run_id, key)
        if then is None:
            return None

        def replaces(work: _ActivityWork) -> bool:
            if alike := work.by_args.get(then.args):
                return not any(_is_same_work(then, other) for other in alike)
            return not work.attempted <= own.by_args.keys()  # other items of its list are no threat

        for run in itertools.takewhile(lambda run: run.id >= done_in, self._runs()):
            if not (work := run.activities.get(key)) or not work.attempted:
                continue
            if run.id != done_in and replaces(work):
                return Overwritten(str(task[0]), done_in, run.id)
            if alike := work.by_args.get(then.args):
                # A run that began before this one may still have come to the activity after it.
                began = min(other.task.started or math.inf for other in alike)
                for other in self._live_with(run):
                    if (rival := self._work(other, key)).ended >= began and replaces(rival):
                        return Overwritten(str(task[0]), done_in, other)
                if began < math.inf:
                    break
        return None

    def _live_with(self, run: _RunWork) -> Iterator[str]:
        """The earlier runs that went on beside one. A run has its id before it begins."""
        yield from run.beside
        for other in itertools.dropwhile(lambda other: other.id >= run.id, self._runs()):
            if run.id in other.beside:
                yield other.id
            elif other.id not in run.beside:
                return

    def _work(self, run_id: str, key: tuple[object, ...]) -> _ActivityWork:
        run = next((run for run in self._runs() if run.id == run_id), None)
        return (run.activities.get(key) if run else None) or _ActivityWork()

    def _runs(self) -> Iterator[_RunWork]:
        for position in itertools.count():
            if position == len(self._read):
                if (run := next(self._unread, None)) is None:
                    return
                self._limit_memory(run)
                self._read.append(_RunWork.of(run))
            yield self._read[position]

    def _limit_memory(self, run: RunSnapshot) -> None:
        results = [(task, task.result) for task in run.tasks.values() if task.result]
        self._held += sum(len(r.exit_value or "") + len(repr(r.values)) for _, r in results)
        if self._held > _MOST_RESULTS_HELD and run.folder:
            self._emptied[run.id] = run.folder
            for task, result in results:
                task.result = structs.replace(result, exit_value=None, values={})


def _is_same_work(then: Fingerprint, other: PriorTask) -> bool:
    now = other.fingerprint
    if now is None or other.task.status is not Status.SUCCEEDED:
        return False
    newer = (then.origin, now.origin), (then.loaded, now.loaded)  # which an old record lacks
    return (then.code, then.upstream, then.inputs) == (now.code, now.upstream, now.inputs) and all(
        None in pair or pair[0] == pair[1] for pair in newer
    )


def _is_within_item(task: TaskId) -> bool:
    return any(isinstance(part, int) for part in task)


def _activity_key(task: TaskId) -> tuple[object, ...]:
    return tuple(part if isinstance(part, str) else None for part in task)


def _item_key(task: TaskId, fingerprint: Fingerprint) -> tuple[object, ...]:
    return *_activity_key(task), fingerprint.args
