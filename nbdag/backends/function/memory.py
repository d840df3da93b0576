"""What a call leaves in variables for other calls, which a reused result does not bring back."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nbdag.backends.function.statements import work_of_call
from nbdag.backends.function.variables import Reach, Variable, contents_of, is_mutable, uses_of
from nbdag.model.backend import Doubt, EarlierSuccess, RunContext
from nbdag.model.dag import Activity
from nbdag.runtime.call_threads import Watch

SET, READ = "set", "read"
_ENVIRONMENT = "os.environ"


class _Left(NamedTuple):
    digest: int  # of its contents when the last call that used it ended
    runs: frozenset[str]  # whose work it still has


class _User(NamedTuple):
    activity: Activity
    function: object

    def reach(self) -> Reach:
        given = self.activity.args.values()  # each attempt gets a copy of a list or a dict
        return Reach(self.function, (each for each in given if type(each) not in (dict, list)))


#: The variables that calls have changed in this process.
_left: dict[Variable, _Left] = {}
_lock = threading.Lock()


class SharedVariables:
    """Those of one run's functions."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._users: dict[int, _User] = {}  # by the activity's id
        self._readers: dict[str, str] = {}
        self._kept: dict[str, frozenset[str]] = {}  # the runs whose work each had at the start

    def add(self, activity: Activity, function: object) -> None:
        user = self._users[id(activity)] = _User(activity, function)
        self._readers.clear()
        if _left and self._context.earlier_runs:
            names = (each.name for each in _left.copy() if each.owner == _ENVIRONMENT)
            for variable, value in (user.reach().variables | _environment(names)).items():
                if (left := _left.get(variable)) and left.digest == contents_of(value).digest:
                    self._kept[str(variable)] = left.runs

    @contextmanager
    def recording(
        self, activity: Activity, function: object, watch: Watch, record: dict[str, str]
    ) -> Iterator[None]:
        """Add to `record` the variables that a call sets, and those of other calls that it has."""
        user = _User(activity, function)
        before = user.reach().contents()
        yield
        with _lock:
            reach = user.reach()
            for variable, now in reach.contents().items():
                is_changed = variable in before and before[variable].digest != now.digest
                is_unseen = variable not in before or variable in _left or not now.is_whole
                if is_changed or (is_unseen and reach.writers(variable.name)):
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
        if name not in self._readers:
            self._readers[name] = self._reader_of(name)
        if not (reader := self._readers[name]):
            return None
        if run_id not in self._kept.get(name, ()) and (use == SET or is_changed):
            reason = f"{name}, which {reader} uses, does not hold what that run put in it"
            return Doubt(reason, is_lost=True)
        return Doubt(f"{name} or the code that uses it has changed since") if is_changed else None

    def _leave(self, variable: Variable, digest: int) -> None:
        left = _left.get(variable) or _Left(digest, frozenset())
        runs = left.runs
        if left.digest != digest:
            runs &= {*self._context.earlier_runs}
        _left[variable] = _Left(digest, runs | {self._context.run_id})

    def _reader_of(self, name: str) -> str:
        """An activity that needs what another call has put in a variable, if there is one."""
        reaches = [(user.activity, user.reach()) for user in list(self._users.values())]
        owner, _, member = name.rpartition(".")
        if owner == _ENVIRONMENT:
            return _reader_of_setting(member, reaches)
        held = (v for _, reach in reaches for k, v in reach.variables.items() if str(k) == name)
        objects = set(map(id, filter(is_mutable, held)))  # which may have other names too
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
        users = {id(activity): activity for activity, *_ in uses}.values()
        if len(users) < 2 and all(each.for_each is None for each in users):
            return ""
        writers = {(code, v.name) for _, reach, v in uses for code in reach.writers(v.name)}
        is_cache = bool(writers) and all(each in uses_of(code).caches for code, each in writers)
        works = (work_of_call(self._users[id(each)].function) for each in users)
        is_cache = is_cache and not any(
            w.opens_memory_database() and w.changes_tables() for w in works
        )
        readers = [
            activity
            for activity, reach, variable in uses
            if reach.reads(variable)
            and not (is_cache and all(code in reach.codes for code, _ in writers))
        ]
        return repr(readers[-1].name) if readers else ""


def _reader_of_setting(name: str, reaches: list[tuple[Activity, Reach]]) -> str:
    """A function that sets one in its own body may mean it for a library or a notebook."""
    is_for_all = False
    for activity, reach in reaches:
        if name not in reach.texts():
            continue
        if not (reach.writers("environ") or "load_dotenv" in reach.names):
            return repr(activity.name)
        is_for_all |= bool(reach.codes) and reach.codes[0] in reach.writers("environ")
    return "the rest of the run" if is_for_all else ""


def _environment(names: Iterable[str]) -> dict[Variable, str | None]:
    return {Variable(_ENVIRONMENT, name, 0): os.environ.get(name) for name in names}
