"""What a call leaves in variables for other calls, which a reused result does not bring back."""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nbdag.backends.function.in_place import applying_once
from nbdag.backends.function.statements import CallWorks, Work
from nbdag.backends.function.uses import changed_by_alias, uses_of
from nbdag.backends.function.variables import Reach, Variable, contents_of, mutable_parts
from nbdag.model.backend import Attempt, Doubt, EarlierSuccess, RunContext
from nbdag.model.dag import Activity, Dag
from nbdag.runtime.call_threads import Watch

SET, READ = "set", "read"
_ENVIRONMENT = "os.environ"
_ANY_ACTIVITY = "the rest of the run"
_MOST_SECONDS = 0.2


class _Left(NamedTuple):
    digest: int  # of its contents when the last call that used it ended
    runs: frozenset[str]  # whose work it still has


class _Sharers(NamedTuple):
    """Of one variable, if there are such activities."""

    reader: str = ""  # which needs what another call has put in it
    maker: str = ""  # which gives it a new value


class _User(NamedTuple):
    activity: Activity
    function: object

    @property
    def key(self) -> tuple[str, int]:
        return self.activity.name, id(self.function)

    def reach(self) -> Reach:
        given = self.activity.args.values()  # each attempt gets a copy of a list or a dict
        return Reach(self.function, (each for each in given if type(each) not in (dict, list)))


#: The variables that calls have changed in this process.
_left: dict[Variable, _Left] = {}
_lock = threading.Lock()


class SharedVariables:
    """Those of one run's functions."""

    def __init__(self, context: RunContext, works: CallWorks) -> None:
        self._context, self._works = context, works
        self._users: dict[tuple[str, int], _User] = {}
        self._dags: dict[int, Dag] = {}
        self._sharers: dict[str, _Sharers] = {}
        self._kept: dict[str, frozenset[str]] = {}  # the runs whose work each had at the start
        self._seconds = defaultdict[int, float](float)  # spent on each function's objects

    def expect(self, dag: Dag) -> None:
        self._dags[id(dag)] = dag

    def add(self, activity: Activity, function: object) -> None:
        user = _User(activity, function)
        self._users[user.key] = user
        self._sharers.clear()
        if _left and self._context.earlier_runs:
            names = (each.name for each in _left.copy() if each.owner == _ENVIRONMENT)
            for variable, value in (user.reach().variables | _environment(names)).items():
                if (left := _left.get(variable)) and left.digest == contents_of(value).digest:
                    self._kept[str(variable)] = left.runs

    @contextmanager
    def recording(
        self, attempt: Attempt, function: object, watch: Watch, record: dict[str, str]
    ) -> Iterator[None]:
        """Add to `record` the variables that a call sets, and those of other calls that it has."""
        user = _User(attempt.activity, function)
        before = (reach := user.reach()).contents()
        objects = self._digests_of(function, (o for each in before.values() for o in each.objects))
        with applying_once(attempt, function, reach, self._context):
            yield
        later = self._digests_of(function, (each for each, _ in objects.values()), is_due=True)
        altered = {key for key, (_, digest) in objects.items() if digest != later[key][1]}
        with _lock:
            reach = user.reach()
            for variable, now in reach.contents().items():
                is_changed = variable in before and before[variable].digest != now.digest
                is_changed |= not altered.isdisjoint(map(id, now.objects))
                is_unseen = variable not in before or variable in _left or not now.is_whole
                if is_changed or (is_unseen and reach.may_change(variable.name)):
                    record[str(variable)] = SET
                elif variable in _left:
                    record.setdefault(str(variable), READ)
                else:
                    continue
                self._leave(variable, now.digest)
            for variable, value in _environment(watch.variables_set.copy()).items():
                record[str(variable)] = SET
                self._leave(variable, contents_of(value).digest)

    def doubt_about(self, name: str, use: str, success: EarlierSuccess) -> Doubt | None:
        run_id, is_changed = success.run_id, success.is_changed
        if name not in self._sharers:
            self._sharers[name] = self._sharers_of(name)
        reader, maker = self._sharers[name]
        if not reader:
            return None
        if run_id not in self._kept.get(name, ()) and (use == SET or is_changed):
            reason = f"{name}, which {reader} uses, does not hold what that run put in it"
            return Doubt(reason, is_lost=True)
        if not is_changed:
            return None
        reason = f"{name} or the code that uses it has changed since"
        if use != SET or maker == success.activity:
            return Doubt(reason)
        advice = f"{name} already has the changes of {success.activity!r}, so make it anew first."
        return Doubt(reason, maker=maker) if maker else Doubt(reason, advice=advice)

    def _digests_of(
        self, function: object, objects: Iterable[object], *, is_due: bool = False
    ) -> dict[int, tuple[object, str | None]]:
        """By id. A function that is called many times is watched only until that has cost much."""
        if not is_due and self._seconds[id(function)] > _MOST_SECONDS:
            return {}
        start = time.perf_counter()
        found = {id(each): (each, self._context.digest(each)) for each in objects}
        self._seconds[id(function)] += time.perf_counter() - start if found else 0
        return found

    def _leave(self, variable: Variable, digest: int) -> None:
        left = _left.get(variable) or _Left(digest, frozenset())
        runs = left.runs
        if left.digest != digest:
            runs &= {*self._context.earlier_runs}
        _left[variable] = _Left(digest, runs | {self._context.run_id})

    def _sharers_of(self, name: str) -> _Sharers:
        reaches = [(user.activity, user.reach()) for user in list(self._users.values())]
        owner, _, member = name.rpartition(".")
        if owner == _ENVIRONMENT:
            activities = {name for dag in self._dags.values() for name in dag.activities}
            return _Sharers(_reader_of_setting(member, reaches, activities))
        held = (v for _, reach in reaches for k, v in reach.variables.items() if str(k) == name)
        objects = {id(part) for each in held for part in mutable_parts(each)}  # with other names
        uses = [
            (activity, reach, variable)
            for activity, reach in reaches
            for variable, value in reach.variables.items()
            if str(variable) == name or id(value) in objects
        ]
        uses += (  # its module is imported later, or a call makes it
            (activity, reach, Variable(owner, member, 0))
            for activity, reach in reaches
            if member in reach.names and reach.has_module(owner or "__main__")
        )
        users = {activity.name: activity for activity, *_ in uses}
        if len(users) < 2 and all(each.for_each is None for each in users.values()):
            return _Sharers()
        writers = {(code, v.name) for _, reach, v in uses for code in reach.writers(v.name)}
        functions = (user.function for user in self._users.values() if user.activity.name in users)
        is_cache = (
            bool(writers)
            and all(each in uses_of(code).caches for code, each in writers)
            and not any(v.name in changed_by_alias(tuple(reach.codes)) for _, reach, v in uses)
            and not _leave_rows(map(self._works.of, functions))
        )
        readers = [
            repr(activity.name)
            for activity, reach, variable in uses
            if reach.reads(variable)
            and not (is_cache and all(code in reach.codes for code, _ in writers))
        ]
        makers = (a.name for a, reach, v in uses if reach.assigns(v.name))
        return _Sharers(readers[-1] if readers else "", next(makers, ""))


def _leave_rows(works: Iterable[Work]) -> bool:
    """Whether they keep rows in a connection: in memory, or until another of them commits."""
    writers = [work for work in works if work.changes_tables()]
    commits = {work.commits() for work in writers}
    return len(commits) > 1 or any(work.opens_memory_database() for work in writers)


def _reader_of_setting(
    name: str, reaches: list[tuple[Activity, Reach]], activities: set[str]
) -> str:
    """A library or a notebook may read an environment variable that no function names."""
    setters = set()
    for activity, reach in reaches:
        if name in reach.texts():
            if not (reach.writers("environ") or "load_dotenv" in reach.names):
                return repr(activity.name)
            if writers := reach.writers("environ"):
                setters.add(activity.name)
                if reach.codes[0] in writers:  # even alone in its DAG, which may be nested
                    return _ANY_ACTIVITY
    return _ANY_ACTIVITY if setters and activities - setters else ""


def _environment(names: Iterable[str]) -> dict[Variable, str | None]:
    return {Variable(_ENVIRONMENT, name, 0): os.environ.get(name) for name in names}
