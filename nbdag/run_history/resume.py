"""What a new run takes from earlier ones: results, parameters and expected durations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbdag.errors import Problem
from nbdag.model.backend import Doubt, EarlierSuccess, RunContext
from nbdag.model.dag import Dag
from nbdag.model.events import ResumeInfo, outline
from nbdag.model.results import TaskId
from nbdag.model.snapshot import RunSnapshot
from nbdag.run_history.cache.digests import Digester, digest_text
from nbdag.run_history.cache.loaded_files import LoadedFiles
from nbdag.run_history.cache.records import Overwritten, RecentTasks, ResumedTasks
from nbdag.run_history.cache.results import PriorRuns, ResultCache
from nbdag.run_history.identity import Identity
from nbdag.run_history.parameters import stored_parameters
from nbdag.run_history.queries import expected_seconds, readable, recent_runs
from nbdag.run_history.resume_chain import ResumeChain
from nbdag.run_history.selection import Selection
from nbdag.values.redaction import Secrets

_RUNS_SEARCHED_FOR_CACHE = 100
# Durations are only a hint, so every run's search for them is kept short.
_RUNS_SEARCHED_FOR_DURATIONS, _SHARDS_SEARCHED_FOR_DURATIONS = 5, 10


@dataclass(frozen=True)
class ResumePlan:
    """How a new run follows the earlier runs of its DAG. Only `claim` writes to the store."""

    home: Path
    identity: Identity
    #: None unless the options ask for an earlier run.
    chain: ResumeChain | None
    #: Whether every success that still holds is reused, as under `--resume`.
    resumes: bool
    selection: Selection
    folder: Path  # of the DAG
    #: The activities that run whatever is recorded, and those whose work is known to be intact.
    rerun: Sequence[str] = ()
    reuse: Sequence[str] = ()

    @property
    def previous(self) -> RunSnapshot | None:
        return self.chain.runs[0] if self.chain else None

    def warnings(self, dag: Dag, parameters: Mapping[str, Any]) -> Iterator[Problem]:
        """Name each result that is carried over from a run with other parameters."""
        if not self.selection.carried:
            return
        now = stored_parameters(parameters, Secrets())
        for carried, run in self.selection.carried_from.items():
            activity, then = dag.activities[carried], run.resume_info.parameters
            for key, expression in activity.expressions():
                for name in expression.references("parameters"):
                    if then.get(name) not in (None, now[name]):
                        message = (
                            f"its result is taken from a run in which {name!r} was "
                            f"{run.parameters[name]}. Choose it too, for the new value."
                        )
                        yield dag.problem(activity, key, message, is_warning=True)

    def turn_key(self, dag: Dag, parameters: Mapping[str, Any], secrets: Secrets) -> str:
        """What two runs have in common if they would do the same work. Secrets count as equal."""
        digester, kept = Digester(secrets), stored_parameters(parameters, secrets)
        values = [
            (name, kept[name] or isinstance(value, str) or digester.digest(value, is_secret=True))
            for name, value in sorted(parameters.items())
        ]
        # Code that builds a DAG tends to write its parameters straight into the arguments.
        built = () if dag.file or dag.name else outline(dag, secrets)
        return digest_text(self.identity.keys[0], repr(values), repr(built))

    def resume_info(
        self,
        dag: Dag,
        parameters: Mapping[str, Any],
        given: Sequence[str],
        secrets: Secrets,
    ) -> ResumeInfo:
        """What the new run records, so that it can be resumed in its turn."""
        ever_given = {*given, *(self.previous.resume_info.given if self.previous else ())}
        return ResumeInfo(
            self.identity.keys,
            file=str(dag.file) if dag.file else None,
            parameters=stored_parameters(parameters, secrets),
            given=tuple(name for name in parameters if name in ever_given),
            resumed_from=self.previous.id if self.previous else None,
            chosen=self.selection.chosen,
        )

    def claim(self) -> None:
        if self.chain:
            self.chain.claim()

    def expected_seconds(self) -> dict[TaskId, float]:
        recent = recent_runs(
            self.home, self.identity, _RUNS_SEARCHED_FOR_DURATIONS, _SHARDS_SEARCHED_FOR_DURATIONS
        )
        last = self.previous or next(recent, None)
        return expected_seconds(last) if last else {}

    def result_cache(
        self,
        context: RunContext,
        doubt_about: Callable[[EarlierSuccess], Doubt | None],
        overwritten: list[Overwritten] | None = None,
    ) -> ResultCache:
        run_id = context.run_id

        def others(most: int | None, *, skips_damaged: bool) -> RecentTasks:
            runs = recent_runs(self.home, self.identity, most, skips_damaged=skips_damaged)
            return RecentTasks((run for run in runs if run.id != run_id), readable)

        prior = PriorRuns(
            run_id,
            Digester(context.secrets),
            LoadedFiles(self.folder),
            ResumedTasks(self.chain.runs) if self.chain and self.resumes else None,
            # A damaged run may have overwritten anything, but the user may resume one before it.
            recent=others(_RUNS_SEARCHED_FOR_CACHE, skips_damaged=False),
            every_run=others(None, skips_damaged=True),
            doubt_about=doubt_about,
            vouched=self.reuse,
            overwritten=overwritten,
        )
        chosen = () if self.resumes else self.selection.chosen
        cache = ResultCache(
            prior, forced=frozenset((*chosen, *self.rerun)), unread=self.selection.unread
        )
        for name, task in self.selection.carried.items():
            cache.carry_over(name, task)
        return cache
