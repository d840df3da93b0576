"""Refuse a run that would take over work which a later run may have overwritten.

Likewise one that may harm data by repeating work, as against a watermark that its run has moved.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nbdag.engine import rules
from nbdag.errors import NbdagError
from nbdag.expressions import Scope
from nbdag.model.backend import Doubt, EarlierSuccess
from nbdag.model.results import Status
from nbdag.model.snapshot import RunSnapshot
from nbdag.planning.plan import RunPlan
from nbdag.run_history.cache.digests import digest_files
from nbdag.run_history.cache.loaded_files import LoadedFiles, has_query
from nbdag.run_history.cache.records import Overwritten, overwritten_error
from nbdag.run_history.cache.results import ResultCache


def refuse_overwritten(plan: RunPlan) -> None:
    """Find every such activity with a dry run, so that the refusal comes before any starts."""
    resume = plan.resume
    if not (
        resume.chain and (resume.chain.has_rivals() or _may_have_doubts(plan, resume.chain.runs))
    ):
        return
    from nbdag.engine.dry_run import planned_actions

    found: list[Overwritten] = []
    cache = plan.result_cache(found)
    for name in resume.selection.carried.keys() - {*resume.reuse}:
        found += filter(None, [_doubt_about_carried(plan, cache, name)])
    planned_actions(plan, cache)
    if found:
        raise overwritten_error(found)


def _doubt_about_carried(plan: RunPlan, cache: ResultCache, name: str) -> Overwritten | None:
    """About an activity upstream of those that are chosen."""
    selection, activities = plan.resume.selection, plan.dag.activities
    task, run = selection.carried[name], selection.carried_from[name]
    is_intact = bool(activities[name].outputs) and _has_its_outputs(plan, name)
    if not is_intact and (overwritten := cache.overwritten_in(run.id, task)):
        return overwritten
    if not is_intact and activities[name].outputs and task.status is Status.SUCCEEDED:
        doubt = Doubt("its outputs are missing or changed", is_lost=True)
        return Overwritten(name, run.id, "", doubt)
    left = (each for each in selection.chosen if not _has_succeeded(run, each))
    is_continued = any(activities[each].call is not None for each in left)
    return cache.doubtful_in(run, task, has_outputs=is_intact, is_continued=is_continued)


def _has_succeeded(run: RunSnapshot, name: str) -> bool:
    return name in run.activities and run.activities[name].status is Status.SUCCEEDED


def _may_have_doubts(plan: RunPlan, runs: Sequence[RunSnapshot]) -> bool:
    loaded = {file for run in runs for files in run.loaded.values() for file in files}
    successes = (task.fingerprint for run in runs for task in run.tasks.values())
    return (
        any(each and (each.code is None or each.source != "") for each in successes)
        or bool(plan.planner.doubt_about(EarlierSuccess("", "", (), has_outputs=False)))
        or any(plan.dag.activities[name].outputs for name in plan.resume.selection.carried)
        or has_query(loaded)
        or bool(LoadedFiles(plan.dag.folder).changed_during(runs, loaded))
    )


def _has_its_outputs(plan: RunPlan, name: str) -> bool:
    """Whether an activity that is not chosen declares `outputs`, which are as it left them."""
    activity, folder, selection = plan.dag.activities[name], plan.dag.folder, plan.resume.selection
    task = selection.carried[name]
    scope = Scope(plan.parameters, selection.settled, plan.context.secrets)
    parts, scopes = [task], [scope]
    try:
        if activity.for_each is not None:
            parts = list(task.children.values())
            scopes = [replace(scope, item=item) for item in rules.list_items(activity, scope)]
        attempts = (rules.make_attempt(task.id, 1, activity, plan.dag, each) for each in scopes)
        now = [digest_files(folder, attempt.outputs) for attempt in attempts]
    except NbdagError:
        return False
    return now == [part.fingerprint and part.fingerprint.outputs for part in parts]
