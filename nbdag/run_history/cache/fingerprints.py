"""Take the fingerprint of each attempt of one DAG, from its code, arguments and upstream."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nbdag.errors import NbdagError
from nbdag.model.backend import Attempt, Backend
from nbdag.model.dag import Activity
from nbdag.model.results import Fingerprint, Result, Status
from nbdag.run_history.cache.digests import Digester, digest_text
from nbdag.utils import shortened


class Code(NamedTuple):
    digest: str | None
    is_seen: bool  # if not, the digest is only of its address


class _Upstream(NamedTuple):
    """What an activity that has ended passes on to the fingerprints downstream."""

    result: str | None
    values: str | None  # task values and files can be read from any distance
    lineage: str
    origin: str | None


class Part(NamedTuple):
    """What one task adds to the fingerprints downstream of its activity."""

    effect: str | None  # what it left behind
    origin: str | None  # how it came by that, unless its `outputs` show all

    @classmethod
    def of(cls, fingerprint: Fingerprint, result: Result) -> Part:
        told = fingerprint.code, fingerprint.args, fingerprint.inputs
        called = sorted(str(code) for *_, code in fingerprint.called)
        origin = _joined(*told, fingerprint.loaded or "", *called)
        if result.status is not Status.SUCCEEDED:
            return cls("", origin)
        secure = fingerprint.secure_exit
        if fingerprint.outputs != "":
            return cls(
                fingerprint.outputs if secure == "" else _joined(fingerprint.outputs, secure), ""
            )
        if result.exit_value is not None or secure != "":
            return cls(secure, origin)
        return cls(None if None in told else digest_text(*map(str, told)), origin)


class CodeDigests:
    """One run's digests of code. A backend is asked once about each notebook or function."""

    def __init__(self, digester: Digester) -> None:
        self._digester = digester
        self._known: dict[tuple[object, ...], tuple[Code, object]] = {}

    def of(self, attempt: Attempt, backend: Backend, *, is_cached: bool = False) -> Code:
        """A cached function counts with its variables as the activities upstream have left them."""
        activity = attempt.activity
        place = attempt.path, activity.workspace, activity.kernel, activity.cwd
        attached = activity.platform, activity.lakehouse  # which `backend.code` accounts for
        set_up = activity.runtime, activity.packages, activity.entry_point, activity.is_script
        reader = attempt.activity_task if is_cached and activity.call is not None else None
        key = backend, activity.call_key, attempt.folder, place, attached, set_up, reader
        if key not in self._known:
            digester = Digester(self._digester.secrets) if reader else self._digester
            self._known[key] = self._code(attempt, backend, place, digester), activity.call
        return self._known[key][0]

    def of_called(self, attempt: Attempt, backend: Backend, folder: str, path: str) -> str | None:
        """The digest of a notebook that the attempt's own notebook ran in an earlier run."""
        activity = Activity(path, path, platform=attempt.activity.platform)
        called = dataclasses.replace(attempt, activity=activity, folder=Path(folder), path=path)
        return self.of(called, backend).digest

    def _code(self, attempt: Attempt, backend: Backend, place: object, digester: Digester) -> Code:
        try:
            code = backend.code(attempt)
        except NbdagError:
            return Code(None, is_seen=True)
        data = shortened(backend.context.data, backend.context.folder)
        what = (_plain(backend.settings) if code is None else code), data
        digest = digester.digest((type(backend).__name__, place, what))
        return Code(digest, is_seen=code is not None)


class Fingerprinter:
    def __init__(self, digester: Digester, outer: Fingerprint | None = None) -> None:
        """Fingerprint one DAG. `outer` is that of the activity that runs it, if it is nested."""
        self._digester = digester
        self._outer = outer or Fingerprint("", "", "", "", origin="")
        self._ended: dict[str, _Upstream] = {}
        self._upstreams: dict[str, _Upstream] = {}

    def of(self, attempt: Attempt, code: str | None, inputs: str | None) -> Fingerprint:
        activity, outer = attempt.activity, self._outer
        reads_secret = bool(self._digester.secrets) and any(
            expression.calls("secret") for _, expression in activity.expressions()
        )
        arguments: object = dict(sorted(attempt.args.items()))
        if attempt.env or attempt.spark_conf or attempt.argv:
            settings = sorted(attempt.env.items()), sorted(attempt.spark_conf.items())
            arguments = arguments, settings, attempt.argv
        is_secret = reads_secret or bool(self._digester.secrets.hidden_among(*attempt.named_inputs))
        args = self._digester.digest(arguments, is_secret=is_secret) if arguments else ""
        upstream = self._upstream(activity)
        return Fingerprint(
            code,
            _joined(outer.args, args),
            _joined(outer.upstream, upstream.result, upstream.values),
            _joined(outer.lineage, upstream.lineage) or "",
            _joined(outer.inputs, inputs),
            origin=_joined(outer.origin, upstream.origin),
        )

    def ended(
        self, activity: Activity, result: Result, worked_in: str | None, parts: Sequence[Part]
    ) -> None:
        """Record an activity's end. `worked_in` is the run that last did any of its work."""
        upstream = self._upstream(activity)
        digest = partial(self._digester.digest, is_secret=result.is_secure)
        # A secure one is among the parts, which have its digest even if it is reused without it.
        exit_value = None if activity.secure_output else result.exit_value
        outputs = _pooled(part.effect for part in parts)
        self._ended[activity.name] = _Upstream(
            digest((result.status.value, exit_value)),
            _joined(upstream.values, digest(result.values) if result.values else "", outputs),
            worked_in or upstream.lineage,
            _joined(upstream.origin, _pooled(part.origin for part in parts)),
        )

    def _upstream(self, activity: Activity) -> _Upstream:
        if activity.name not in self._upstreams:
            names = sorted(activity.dependencies)
            # Only a cancelled activity ends before its upstream does.
            traces = [self._ended.get(name) or _Upstream(None, None, "", None) for name in names]
            self._upstreams[activity.name] = _Upstream(
                _joined(*names, *(trace.result for trace in traces)),
                _joined(*(trace.values for trace in traces)),
                _joined(*(trace.lineage for trace in traces)) or "",
                _joined(*(trace.origin for trace in traces)),
            )
        return self._upstreams[activity.name]


def _joined(*digests: str | None) -> str | None:
    """One digest for several: unknown if any is, and empty if all are."""
    known = [digest for digest in digests if digest is not None]
    if len(known) < len(digests):
        return None
    return digest_text(*known) if any(known) else ""


def _pooled(digests: Iterable[str | None]) -> str | None:
    """One digest for those of an activity's tasks, in whatever order they ended."""
    return _joined(*sorted((digest for digest in digests if digest != ""), key=str))


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without objects such as credentials, which do not affect a result."""
    kinds = str, int, float, list, dict
    return {name: value for name, value in sorted(settings.items()) if isinstance(value, kinds)}
