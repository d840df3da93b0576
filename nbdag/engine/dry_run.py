"""Work out what a run would do with each activity, by the same rules, and run nothing."""

from __future__ import annotations

import asyncio
import graphlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbdag.definition.parameters import bind_parameters
from nbdag.engine import rules
from nbdag.engine.nesting import NestingError, check_depth
from nbdag.engine.secure import secured_result
from nbdag.errors import NbdagError
from nbdag.expressions import Scope
from nbdag.model.backend import Attempt
from nbdag.model.dag import Activity, Condition, Dag
from nbdag.model.events import ActivityOutline, outline
from nbdag.model.outcome import run_result
from nbdag.model.results import Result, TaskId
from nbdag.notebook_files.copies import shown
from nbdag.planning.plan import RunPlan
from nbdag.planning.planner import Planner
from nbdag.run_history.cache.results import ResultCache
from nbdag.utils import in_thread
from nbdag.values.redaction import Secrets


@dataclass(frozen=True)
class PlannedAction:
    description: str
    result: Result | None = None  # if it is known without running anything


@dataclass(frozen=True)
class DryRun:
    planner: Planner
    secrets: Secrets
    files: tuple[Path | None, ...]  # of this DAG and those that run it

    async def of_dag(
        self,
        dag: Dag,
        parameters: Mapping[str, Any],
        cache: ResultCache,
        settled: Mapping[str, Result],
        prefix: TaskId = (),
    ) -> dict[str, PlannedAction]:
        """The action for each activity, in an order in which they could run."""
        results: dict[str, Result] = {}
        scope, actions = Scope(parameters, results, self.secrets), {}
        edges = {name: activity.dependencies for name, activity in dag.activities.items()}
        for name in graphlib.TopologicalSorter(edges).static_order():
            activity, task = dag.activities[name], (*prefix, name)
            awaited = next((other for other in edges[name] if other not in results), None)
            if name in settled:
                action = _known(settled[name])
            elif awaited is None:
                action = await self._of_activity(dag, activity, task, scope, cache)
            else:
                unless = ", unless the cache has its result" if activity.cache else ""
                verb = "would run" if rules.only_needs_success(activity) else "may run"
                action = PlannedAction(f"{verb}, as it follows {awaited!r}{unless}")
            actions[name] = action
            if action.result:
                results[name] = secured_result(activity, action.result, self.secrets)
                cache.ended(task, activity, results[name])
        return actions

    async def _of_activity(
        self, dag: Dag, activity: Activity, task: TaskId, scope: Scope[Result], cache: ResultCache
    ) -> PlannedAction:
        try:
            if result := rules.result_without_running(activity, scope):
                return _known(result)
            if activity.is_serial_loop and not dag.stubs.of(activity):
                return PlannedAction("would run, one pass after another")
            if activity.for_each is None:
                attempt = rules.make_attempt(task, 1, activity, dag, scope)
                return await self._of_attempt(dag, attempt, cache)
            parts = []
            for index, item in enumerate(rules.list_items(activity, scope)):
                within = replace(scope, item=item)
                attempt = rules.make_attempt((*task, index), 1, activity, dag, within)
                parts.append(await self._of_attempt(dag, attempt, cache))
                if result := parts[-1].result:
                    cache.ended(attempt.task, activity, result)
        except NbdagError as error:
            if isinstance(error, NestingError) and len(task) > 1:
                raise  # it fails the outermost activity
            return _known(Result.failed(self.secrets.mask(str(error))))
        results = [part.result for part in parts if part.result]
        return _partly(parts, "items") or _known(rules.for_each_result(results))

    async def _of_attempt(self, dag: Dag, attempt: Attempt, cache: ResultCache) -> PlannedAction:
        if stub := dag.stubs.of(attempt.activity):
            return PlannedAction("would run its stub") if callable(stub) else _known(stub)
        nested = self.planner.nested_dag(dag, attempt.activity, attempt.path)
        if nested is None:
            decision = await cache.lookup(attempt, self.planner.backend(dag, attempt.activity)[1])
            if decision.reused:
                return _known(decision.reused)
            return PlannedAction(f"would run, as {decision.why}" if decision.why else "would run")
        within = replace(self, files=(*self.files, None if attempt.activity.dag else nested.file))
        check_depth(within.files)
        await cache.lookup(attempt, None)
        parameters = bind_parameters(nested, attempt.args)
        parts = await within.of_dag(nested, parameters, cache.within(attempt), {}, attempt.task)
        if partly := _partly(list(parts.values()), "activities"):
            return partly
        results = {name: part.result for name, part in parts.items() if part.result}
        result = rules.nested_result(nested, run_result(nested, results), results)
        await cache.finished(attempt)
        return _known(result)


def _known(result: Result) -> PlannedAction:
    if result.is_stub:
        return PlannedAction("would be stubbed", result)
    if result.reused_from:
        return PlannedAction(f"would be reused from run {result.reused_from}", result)
    if result.error:
        return PlannedAction(f"would fail: {result.error.message}", result)
    return PlannedAction(f"would not run: {result.reason or 'it has nothing to do'}", result)


def _partly(parts: list[PlannedAction], noun: str) -> PlannedAction | None:
    if running := [part for part in parts if part.result is None]:
        reason = (
            running[0].description.removeprefix("would run").replace(", as ", ", the first as ", 1)
        )
        return PlannedAction(f"would run {len(running):,} of {len(parts):,} {noun}{reason}")
    return None


def planned_actions(plan: RunPlan, cache: ResultCache) -> dict[str, PlannedAction]:
    dry_run = DryRun(plan.planner, plan.context.secrets, (plan.dag.file,))
    working = dry_run.of_dag(plan.dag, plan.parameters, cache, plan.resume.selection.settled)
    return in_thread(lambda: asyncio.run(working)).result()  # a cell has a loop of its own


def describe_plan(plan: RunPlan) -> str:
    """Say what the run would do with each activity, and why."""
    secrets = plan.context.secrets
    actions = planned_actions(plan, plan.result_cache())
    activities = {activity.name: activity for activity in outline(plan.dag, secrets)}
    lines = [f"Warning: {warning}" for warning in plan.warnings]
    lines.append("Dry run; nothing was started. In an order in which they could run:")
    for name, action in actions.items():
        lines.append(f"  {name}: {'; '.join(_properties(activities[name]))}")
        lines.append(f"    {action.description}")
        for copy in plan.dag.activities[name].save_as:
            lines.append(f"    saves its notebook as {secrets.mask(shown(str(copy.path)))}")
    return "\n".join(lines)


def _properties(activity: ActivityOutline) -> Iterator[str]:
    arguments = ", ".join(f"{name}={value}" for name, value in activity.args.items())
    yield f"{activity.kind} {activity.target}".strip() + (f" with {arguments}" if arguments else "")
    if activity.for_each:
        yield f"for each of {activity.for_each}"
    edges = [
        name if conditions == (Condition.SUCCEEDED,) else f"{name} ({' or '.join(conditions)})"
        for name, conditions in activity.dependencies.items()
    ]
    if edges:
        yield f"after {(' or ' if activity.join == 'any' else ', ').join(edges)}"
    if activity.when:
        yield f"when {activity.when}"
