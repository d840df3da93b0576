"""Refuse to repeat a call on a shared data frame that already has that call's changes."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from nbdag.backends.function.uses import Update, updates_in
from nbdag.backends.function.variables import Reach, Variable, contents_of, is_frame
from nbdag.errors import NbdagError
from nbdag.model.backend import Attempt, RunContext
from nbdag.model.results import TaskId


class _Call(NamedTuple):
    task: TaskId
    run_id: str
    recipe: object  # with which it may be repeated, or None if it may not


class _Applied(NamedTuple):
    frame: weakref.ref[Any]
    calls: frozenset[_Call]  # whose changes it has


_applied: dict[Variable, _Applied] = {}


@contextmanager
def applying_once(
    attempt: Attempt, function: object, before: Reach, context: RunContext
) -> Iterator[None]:
    """Guard a retry, a resume and a part. A new run starts from what is there, as a cell does."""
    frames = {
        variable: value
        for variable, value in before.variables.items()
        if is_frame(value)
        and before.may_change(variable.name)
        and not before.assigns(variable.name)
    }
    if not frames:
        yield
        return
    updates = {update for code in before.codes for update in updates_in(code)}
    recipe = None if Update.ADDS_UP in updates else _recipe(attempt, before, context)
    calls = {variable: _calls_in(variable, frame) for variable, frame in frames.items()}
    runs = context.run_id, *context.earlier_runs
    for variable, earlier in calls.items():
        own = (each for each in earlier if each.task == attempt.task and each.run_id in runs)
        if any(recipe is None or each.recipe != recipe for each in own):
            raise NbdagError(
                f"{variable} already has the changes that this function made to it last time, and "
                "would get them twice. Rerun the activity or the cell that makes it, or have the "
                "function work on a copy."
            )
    digests = {variable: context.digest(frames[variable]) for variable in frames if updates}
    yield
    after = Reach(function).variables
    for variable, frame in frames.items():
        now, digest = after.get(variable, frame), digests.get(variable)
        if updates and (now is not frame or not digest or digest != context.digest(now)):
            calls[variable] |= {_Call(attempt.task, context.run_id, recipe)}
        if calls[variable] and is_frame(now):
            _applied[variable] = _Applied(
                weakref.ref(now), calls[variable] | _calls_in(variable, now)
            )


def _recipe(attempt: Attempt, reach: Reach, context: RunContext) -> object:
    """The code, arguments and settings of a call."""
    settings = ((k, v) for k, v in reach.variables.items() if not reach.may_change(k.name))
    contents = frozenset((variable, contents_of(value).digest) for variable, value in settings)
    return frozenset(reach.codes), contents, context.digest(dict(attempt.args))


def _calls_in(variable: Variable, frame: object) -> frozenset[_Call]:
    applied = _applied.get(variable)
    return applied.calls if applied and applied.frame() is frame else frozenset()
