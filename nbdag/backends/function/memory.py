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

    @property
    def key(self) -> tuple[str, int]:
        return self.activity.name, id(self.function)

    def reach(self) -> Reach:
        given = self.activity.args.values()  # each attempt gets a copy of a list or a dict
        return Reach(self.function, (each for each in given if type(each) not in (dict, list)))


class _UserDigests:
    """Those of functions, with the variables that they read, at one moment."""

    def __init__(self, context: RunContext) -> None:
        self._digest, self._data = context.new_digest(), str(context.data)
        self._known: dict[tuple[int, object], str | None] = {}

    def of(self, user: _User) -> str | None:
        cwd = user.activity.cwd
        if (key := (id(user.function), cwd)) not in self._known:
            self._known[key] = self._digest((user.function, cwd, self._data))
        return self._known[key]


#: The variables that calls have changed in this process.
_left: dict[Variable, _Left] = {}
#: The digests of the functions that used those, by activity, when each run ended.
_ends: dict[str, dict[str, set[str | None]]] = {}
_lock = threading.Lock()


class SharedVariables:
    """Those of one run's functions."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._users: dict[tuple[str, int], _User] = {}
        self._readers: dict[str, str] = {}
        self._kept: dict[str, frozenset[str]] = {}  # the runs whose work each had at the start
        self._digest_at_start = _UserDigests(context)
        self._as_left: set[tuple[str, int]] = set()
        self._sharing: set[tuple[str, int]] = set()  # which have used a changed variable

    def add(self, activity: Activity, function: object) -> None:
        user = _User(activity, function)
        self._users[user.key] = user
        self._readers.clear()
        if _left and self._context.earlier_runs:
            names = (each.name for each in _left.copy() if each.owner == _ENVIRONMENT)
            for variable, value in (user.reach().variables | _environment(names)).items():
                if (left := _left.get(variable)) and left.digest == contents_of(value).digest:
                    self._kept[str(variable)] = left.runs
            ends = _ends.get(self._context.earlier_runs[0], {}).get(activity.name)
            if ends and (digest := self._digest_at_start.of(user)) and digest in ends:
                self._as_left.add(user.key)

    def is_as_left(self, activity: Activity, function: object) -> bool:
        return _User(activity, function).key in self._as_left

    def close(self) -> None:
        digests = _UserDigests(self._context)
        for user in filter(None, map(self._users.get, self._as_left | self._sharing)):
            ends = _ends.setdefault(self._context.run_id, {})
            ends.setdefault(user.activity.name, set()).add(digests.of(user))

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
                self._sharing.add(user.key)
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
        users = {activity.name: activity for activity, *_ in uses}
        if len(users) < 2 and all(each.for_each is None for each in users.values()):
            return ""
        writers = {(code, v.name) for _, reach, v in uses for code in reach.writers(v.name)}
        is_cache = bool(writers) and all(each in uses_of(code).caches for code, each in writers)
        works = (work_of_call(u.function) for u in self._users.values() if u.key[0] in users)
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
