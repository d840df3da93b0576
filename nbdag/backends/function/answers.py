"""Keep the answer that a module got from a database as it loaded to the work that it was for.

It may be a watermark. Work that is repeated with it adds rows twice, and a new one skips rows.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from nbdag.backends.function import queries
from nbdag.backends.function.early_reads import ADVICE, Copy
from nbdag.backends.function.statements import CallWorks, Work
from nbdag.errors import NbdagError
from nbdag.model.backend import Attempt, Doubt, RunContext
from nbdag.model.results import TaskId
from nbdag.runtime import call_threads, modules, settings_files


@dataclass
class _Answer:
    origin: str  # for messages
    digest: str
    tables: set[str]  # as `TopLevel` has them
    is_watermark: bool
    last_run: str = ""
    #: The activities that need it and have not succeeded with it, and the tasks that have failed.
    wanted_by: set[str | TaskId] = field(default_factory=set)
    used_in: dict[TaskId, str] = field(default_factory=dict)  # by which run
    is_spent: bool = False

    def is_named_in(self, work: Work) -> bool:
        return not self.tables.isdisjoint({"", *work.words()})

    def is_moved_by(self, work: Work) -> bool:
        """Whether it may write to the query's tables, so that asking again would skip its rows."""
        return work.is_unrepeatable() and self.is_named_in(work)


_answers: WeakKeyDictionary[ModuleType, _Answer] = WeakKeyDictionary()
#: Not after a run that was refused, or a cell could never repeat a change that the reload undid.
_are_used = False


def outdate_modules(context: RunContext) -> None:
    """Have a run import anew the modules with queries, unless it finishes the work that has one."""
    global _are_used
    if not call_threads.is_any_running():
        for name, module in modules.with_imports(modules.in_use()).items():
            if (each := sys.modules.get(name)) and _is_old(each, module.file, context):
                settings_files.outdate(module.file)
        _are_used = context.is_dry


def _is_old(module: ModuleType, file: str, context: RunContext) -> bool:
    answer = _answers.get(module)
    if not (_are_used or (answer and answer.last_run)):
        return False
    if answer and answer.last_run in context.earlier_runs[:1]:
        return answer.is_spent or (context.repeats_work and not answer.wanted_by)
    is_unwatched = not queries.is_known(module)  # a function imported it as it ran
    found = queries.top_level(module.__name__, file)
    return bool(found.queries or (found.scans and is_unwatched and not context.earlier_runs))


class _Needs(NamedTuple):
    function: object  # which is kept, and so is its id
    answers: dict[str, _Answer]  # by module


class Answers:
    """Those of one run's modules."""

    def __init__(self, context: RunContext, works: CallWorks) -> None:
        self._context, self._works = context, works
        self._by_module: dict[str, _Answer] = {}
        self._needs: dict[int, _Needs] = {}
        self._users: dict[str, set[str]] = {}  # by module

    def add(self, activity: str, function: object, files: Mapping[str, str]) -> None:
        """Ask soon after the import, before a call can change what the modules hold."""
        if id(function) not in self._needs:
            self._needs[id(function)] = _Needs(function, dict(self._needed_by(function, files)))
        for name, answer in self._needs[id(function)].answers.items():
            self._users.setdefault(name, set()).add(activity)
            if not any(activity in task for task in answer.used_in):
                answer.wanted_by.add(activity)

    def _needed_by(
        self, function: object, files: Mapping[str, str]
    ) -> Iterator[tuple[str, _Answer]]:
        for name, file in files.items():
            if (top := queries.top_level(name, file)).queries:
                copy = Copy(files, file, top.queries)
                if (module := sys.modules[name]) not in _answers:
                    own = Copy({name: file}, file, top.queries)
                    digest = (data := own.data()) and self._context.digest(data)
                    _answers[module] = _Answer(
                        f"{Path(file).name} ran a query on line {min(top.queries)}",
                        digest or os.urandom(12).hex(),
                        {table.lower() for table in top.tables},
                        own.is_watermark(),
                    )
                self._by_module[name] = _answers[module]
                if copy.is_needed_by(function):
                    yield name, _answers[module]

    def note_use(self) -> None:
        global _are_used
        _are_used = True
        for answer in self._by_module.values():
            answer.last_run = self._context.run_id

    def digests(self, files: Mapping[str, str]) -> dict[str, str]:
        return {name: answer.digest for name, answer in self._by_module.items() if name in files}

    def doubt_about(self, module: str, digest: str, activity: str) -> Doubt | None:
        answer, users = self._by_module.get(module), self._users.get(module, set()) - {activity}
        if answer and users and answer.digest != digest:
            return Doubt(
                f"{answer.origin} again, so {max(users)!r} would not get the answer that run had",
                advice="Neither brings back an old watermark. If the rest needs that, undo the "
                "work that moved it and add --rerun.",
            )
        return None

    def begin(self, function: object, attempt: Attempt) -> None:
        """Refuse a call that would repeat work with the same answer."""
        for answer in self._needs[id(function)].answers.values():
            if not (last := answer.used_in.get(attempt.task)):
                continue
            is_retry, work = last == self._context.run_id, self._works.of(function)
            if answer.is_moved_by(work) if is_retry else self._may_move(answer):
                answer.is_spent = True
                raise NbdagError(
                    f"{answer.origin} before this function last ran, so repeating it with that "
                    f"answer could add its rows twice. The next run asks again. {ADVICE}"
                )

    def end(self, function: object, attempt: Attempt, *, is_done: bool) -> None:
        for answer in self._needs[id(function)].answers.values():
            # A failed call may have written a part.
            has_written = not is_done and answer.is_moved_by(self._works.of(function))
            if is_done or has_written:
                answer.used_in[attempt.task] = self._context.run_id
            if is_done:
                answer.wanted_by -= {attempt.task, attempt.activity.name}
            else:
                answer.wanted_by.add(attempt.task)
                answer.is_spent |= has_written

    def _may_move(self, answer: _Answer) -> bool:
        """As a lookup does not, whose tables no function of the run names."""
        works = (self._works.of(each.function) for each in self._needs.values())
        return answer.is_watermark or any(map(answer.is_named_in, works))
