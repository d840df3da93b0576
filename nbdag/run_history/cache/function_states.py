"""Tell an edit to a function from a change that its own run, or the clock, made to its variables.

Only an edit is reason to repeat a success without asking.
"""

from __future__ import annotations

import enum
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
from nbdag.run_history.cache.functions import without_values
from nbdag.utils import shortened

_MOST_RUNS = 100


class Change(enum.Enum):
    NONE = enum.auto()
    EDIT = enum.auto()
    UNCLEAR = enum.auto()


class _End(NamedTuple):
    digest: str | None
    module: weakref.ref[ModuleType] | None


#: Each activity's function as this process's runs have left it, by run and by the activity's name.
_ends: OrderedDict[str, dict[str, _End]] = OrderedDict()


class FunctionStates:
    """Those of one run."""

    def __init__(self, digester: Digester) -> None:
        self._digester, self._sources = digester, Digester(digester.secrets)
        #: The source and the whole of each, by id. The function is kept, and so is its id.
        self._starts: dict[int, tuple[str | None, str | None, object]] = {}
        self._reached: dict[str, tuple[object, str]] = {}

    def added_to(self, fingerprint: Fingerprint, attempt: Attempt, backend: Backend) -> Fingerprint:
        if id(function := backend.code(attempt)) not in self._starts:
            for each in (function, *backend.functions()):  # before any call changes a variable
                if id(each) not in self._starts:
                    with without_values():
                        source = self._sources.digest(each)
                    self._starts[id(each)] = source, self._digester.digest(each), each
        place = f"{attempt.activity.cwd} {shortened(backend.context.data, backend.context.folder)}"
        self._reached[_name_of(attempt)] = function, place
        source, start, _ = self._starts[id(function)]
        return structs.replace(fingerprint, source=_at(place, source), start=_at(place, start))

    def change(
        self, attempt: Attempt, then: Fingerprint, now: Fingerprint, runs: Sequence[str]
    ) -> Change:
        """What has happened to a function since its success. `runs` has the latest first."""
        if then.code and then.code == now.code:
            return Change.NONE
        if then.source != now.source:
            return Change.EDIT
        name = _name_of(attempt)
        end = next((_ends[run][name] for run in runs if name in _ends.get(run, ())), None)
        if now.start and now.start in (then.start, end and end.digest):
            return Change.NONE
        # Unless its module has loaded again, only the user can have set one of its variables.
        is_loaded = end and end.module and end.module() is _module_of(self._reached[name][0])
        return Change.EDIT if is_loaded and end and end.digest and now.start else Change.UNCLEAR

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
