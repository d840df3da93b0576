"""Refuse to repeat a call on a shared data frame that already has that call's changes."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from nbdag.backends.function.uses import builds_on_itself
from nbdag.backends.function.variables import Reach, Variable, is_frame
from nbdag.errors import NbdagError
from nbdag.model.backend import RunContext
from nbdag.model.results import TaskId


class _Applied(NamedTuple):
    frame: weakref.ref[Any]
    tasks: frozenset[tuple[TaskId, str]]  # whose changes it has, with their runs


_applied: dict[Variable, _Applied] = {}


@contextmanager
def applying_once(
    task: TaskId, function: object, before: Reach, context: RunContext
) -> Iterator[None]:
    """Guard a retry, a resume and a part. A new run starts from what is there, as a cell does."""
    frames = {
        variable: value
        for variable, value in before.variables.items()
        if is_frame(value)
        and before.may_change(variable.name)
        and not before.assigns(variable.name)
    }
    tasks = {variable: _tasks_in(variable, frame) for variable, frame in frames.items()}
    earlier = {(task, run) for run in (context.run_id, *context.earlier_runs)}
    if twice := [variable for variable in frames if earlier & tasks[variable]]:
        raise NbdagError(
            f"{twice[0]} already has the changes that this function made to it last time, and "
            "would get them twice. Rerun the activity or the cell that makes it, or have the "
            "function work on a copy."
        )
    is_watched = bool(frames) and any(map(builds_on_itself, before.codes))
    digests = {variable: context.digest(frames[variable]) for variable in frames if is_watched}
    yield
    after = Reach(function).variables if frames else {}
    for variable, frame in frames.items():
        now, digest = after.get(variable, frame), digests.get(variable)
        if is_watched and (now is not frame or not digest or digest != context.digest(now)):
            tasks[variable] |= {(task, context.run_id)}
        if tasks[variable] and is_frame(now):
            _applied[variable] = _Applied(
                weakref.ref(now), tasks[variable] | _tasks_in(variable, now)
            )


def _tasks_in(variable: Variable, frame: object) -> frozenset[tuple[TaskId, str]]:
    applied = _applied.get(variable)
    return applied.tasks if applied and applied.frame() is frame else frozenset()
