"""Tell an edit to a function from a change that its own run, or the clock, made to its variables.

Only an edit is reason to repeat a success without asking.
"""

from __future__ import annotations

import sys
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from msgspec import structs

from nbdag.model.backend import Attempt, Backend
from nbdag.model.results import Fingerprint
from nbdag.run_history.cache.digests import Digester, digest_text
from nbdag.run_history.cache.functions import Variables, without_values
from nbdag.utils import listed, shortened

_MOST_RUNS = 100


class Change(NamedTuple):
    """What has happened to a function since its success."""

    is_edited: bool = False
    doubt: str = ""  # if only its variables differ


class _Start(NamedTuple):
    function: object  # which is kept, and so is its id
    source: str | None
    whole: str | None
    variables: Variables


class _End(NamedTuple):
    digest: str | None
    module: weakref.ref[ModuleType] | None


#: Each activity's function as this process's runs have left it, by run and by the activity's name.
_ends: OrderedDict[str, dict[str, _End]] = OrderedDict()


class FunctionStates:
    """Those of one run."""

    def __init__(self, digester: Digester) -> None:
        self._digester, self._sources = digester, Digester(digester.secrets)
        self._variables, self._data = Variables(), ""
        self._starts: dict[int, _Start] = {}
        self._reached: dict[str, tuple[object, str]] = {}

    def added_to(self, fingerprint: Fingerprint, attempt: Attempt, backend: Backend) -> Fingerprint:
        if id(function := backend.code(attempt)) not in self._starts:
            for each in (function, *backend.functions()):  # before any call changes a variable
                if id(each) not in self._starts:
                    with without_values(variables := self._variables.anew()):
                        source = self._sources.digest(each)
                    self._starts[id(each)] = _Start(
                        each, source, self._digester.digest(each), variables
                    )
        self._data = self._data or shortened(backend.context.data, backend.context.folder)
        place = f"{attempt.activity.cwd} {self._data}"
        self._reached[_name_of(attempt)] = function, place
        _, source, whole, _ = self._starts[id(function)]
        return structs.replace(fingerprint, source=_at(place, source), start=_at(place, whole))

    def change(
        self, attempt: Attempt, then: Fingerprint, now: Fingerprint, runs: Sequence[str]
    ) -> Change:
        """`runs` are those that this one resumes, the latest first."""
        name = _name_of(attempt)
        end = next((_ends[run][name] for run in runs if name in _ends.get(run, ())), None)
        if (now.code and now.code == then.code) or (now.start and now.start == then.start):
            return Change()
        if then.source != now.source:
            return Change(is_edited=True)
        function = self._reached[name][0]
        if end and end.digest and now.start:
            if end.digest == now.start:
                return Change()
            # Unless its statements may have run again, only the user can have set a variable.
            module = end.module and end.module()
            if module and module is _module_of(function) and "_ih" not in vars(module):
                return Change(is_edited=True)
        return Change(doubt=self._doubt(self._starts[id(function)], attempt.activity.name, then))

    def _doubt(self, start: _Start, activity: str, then: Fingerprint) -> str:
        values, names = start.variables.values, start.variables.computed
        is_comparable = start.whole and then.start
        if not start.whole:
            names = {name for name in values if not self._digester.digest(values[name])}
        which = listed(sorted(names), " or ") if names else "an object"
        if is_comparable:
            return (
                f"{activity!r} reads {which}, whose value differs without an edit, as a time does"
            )
        return f"{activity!r} uses {which}, which cannot be compared, as a connection cannot"

    def close(self, run_id: str) -> None:
        if not self._reached:
            return
        digester, ends = Digester(self._digester.secrets), _ends.setdefault(run_id, {})
        functions = {id(function): function for function, _ in self._reached.values()}
        digests = {key: digester.digest(function) for key, function in functions.items()}
        for name, (function, place) in self._reached.items():
            module = _module_of(function)
            ends[name] = _End(
                _at(place, digests[id(function)]), weakref.ref(module) if module else None
            )
        if len(_ends) > _MOST_RUNS:
            _ends.popitem(last=False)


def _name_of(attempt: Attempt) -> str:
    return "/".join(part for part in attempt.task if isinstance(part, str))


def _at(place: str, digest: str | None) -> str | None:
    return digest and digest_text(place, digest)


def _module_of(function: object) -> ModuleType | None:
    return sys.modules.get(str(getattr(getattr(function, "func", function), "__module__", "")))
