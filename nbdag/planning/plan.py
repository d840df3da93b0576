"""Plan one run: read its DAG, settle the earlier run that it follows, and check everything."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from nbdag.definition.parameters import bind_parameters, mask_parameters, unread_parameters
from nbdag.definition.validators import SAVED_COPIES
from nbdag.errors import DagError, NbdagError, Problem
from nbdag.limits import MAX_RUN_NESTING
from nbdag.model.backend import RunContext
from nbdag.model.dag import Dag
from nbdag.model.stubs import Stubs
from nbdag.notebook_files.urls import public_form
from nbdag.planning.caller import (
    caller_folder,
    caller_id,
    caller_namespace,
    caller_secrets,
    data_folder,
    project_index,
    store_folder,
)
from nbdag.planning.options import Options
from nbdag.planning.planner import Planner
from nbdag.planning.sources import Source, is_lone_notebook, read_source, source_file
from nbdag.planning.store_location import locate_store
from nbdag.planning.stubs import with_remote_placeholders
from nbdag.run_history.cache.digests import Digester
from nbdag.run_history.cache.records import Overwritten
from nbdag.run_history.cache.results import ResultCache
from nbdag.run_history.identity import Identity, identify, identify_file
from nbdag.run_history.layout import new_run_id, run_folders
from nbdag.run_history.parameters import RestoredParameters, restore_parameters
from nbdag.run_history.queries import LATEST, readable
from nbdag.run_history.resume import ResumePlan
from nbdag.run_history.resume_chain import ResumeChain, find_resume_chain
from nbdag.run_history.selection import known_names, select
from nbdag.runtime import environment, load_hooks
from nbdag.utils import require_working_directory

_RUNS_SEARCHED_FOR_HINT = 20


@dataclass(frozen=True)
class ResumeSource:
    """What `Run.resume` plans from. A run in this process adds what the store does not keep."""

    source: Source
    options: Options
    identity: Identity | None = None
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class RunPlan:
    """A run that has been checked. Nothing has been started or written."""

    source: Source
    dag: Dag
    options: Options
    parameters: Mapping[str, Any]
    context: RunContext
    planner: Planner
    resume: ResumePlan
    warnings: list[Problem]

    def result_cache(self, overwritten: list[Overwritten] | None = None) -> ResultCache:
        return self.resume.result_cache(self.context, self.planner.doubt_about, overwritten)

    def resume_source(self) -> ResumeSource:
        """The means to resume this run, which hold on to neither the plan nor its backends."""
        home, data = self.context.home, self.context.data
        options = dataclasses.replace(
            self.options,
            home=home,
            data=data,
            parameters={},
            only=(),
            start_at=(),
            rerun=(),
            reuse=(),
        )
        return ResumeSource(self.source, options, self.resume.identity, self.parameters)


def plan_run(
    source: Source,
    options: Options,
    *,
    reads_secrets: bool = True,
    resumed: ResumeSource | None = None,
) -> RunPlan:
    """Plan a run, or raise `DagError` with every problem."""
    if int(os.environ.get("NBDAG_DEPTH", 0)) > MAX_RUN_NESTING:
        raise NbdagError(
            f"Runs are nested more than {MAX_RUN_NESTING} deep. Does a notebook run itself?"
        )
    if resumed and resumed.identity and options.for_bundle() != resumed.options.for_bundle():
        raise NbdagError("A run cannot be resumed with another job, target or variables.")
    require_working_directory()
    load_hooks.join_outer_record()
    environment.reload_env_files()
    source = source_file(source) or source
    dag, problems, identity, chain = _read(source, options, resumed.identity if resumed else None)
    dag = _with_options(_saving(dag, source, options), options)
    previous = chain.runs[0] if chain else None
    is_dry = options.dry_run or not reads_secrets
    context = dataclasses.replace(_context(dag, options, identity, chain), is_dry=is_dry)

    restored, parameters = RestoredParameters(), {}
    if previous:
        remembered = resumed.parameters if resumed else {}
        restored = restore_parameters(
            dag, previous, options.parameters, remembered, resumes=bool(options.resume)
        )
    problems = [*problems, *restored.problems]
    try:
        parameters = bind_parameters(dag, {**restored.values, **options.parameters})
    except DagError as error:
        problems += error.problems
    mask_parameters(dag, parameters, context.secrets)
    planner = Planner(context, reads_secrets=reads_secrets)
    dag = planner.with_declared_types(dag)
    warnings = planner.validate(dag, problems)
    warnings += unread_parameters(dag, options.parameters)
    planner.claim_destinations(dag, parameters)

    resume = _resume_plan(dag, options, context.home, identity, chain)
    warnings += resume.warnings(dag, parameters)
    if note := locate_store(options.home, dag.folder).note:
        warnings.append(Problem(note, is_warning=True))
    return RunPlan(source, dag, options, parameters, context, planner, resume, warnings)


def _resume_plan(
    dag: Dag, options: Options, home: Path, identity: Identity, chain: ResumeChain | None
) -> ResumePlan:
    rerun = known_names(dag, "rerun", options.rerun)
    reuse = known_names(dag, "reuse", options.reuse)
    if reuse and not chain:
        raise NbdagError("--reuse takes over work from an earlier run, so it needs --resume.")
    if both := [name for name in rerun if name in reuse]:
        raise NbdagError(f"{both[0]!r} is given to both --rerun and --reuse. Choose one.")
    only = [*options.only, *rerun] if options.only or options.start_at else []
    selection = select(dag, only, options.start_at, chain.runs if chain else [])
    resumes = bool(options.resume)
    return ResumePlan(home, identity, chain, resumes, selection, dag.folder, rerun, reuse)


def _read(
    source: Source, options: Options, identity: Identity | None
) -> tuple[Dag, list[Problem], Identity, ResumeChain | None]:
    """Read the DAG and find the earlier run, each once, in the order in which they depend."""
    if is_lone_notebook(source):
        # A lone notebook has the parameters that it is given, or that the earlier run was.
        folder = source.parent if isinstance(source, Path) else caller_folder()
        home = store_folder(options.home, folder)
        if isinstance(source, Path):
            identity = identity or identify_file(source, home)
        identity = identity or identify(Dag({}, folder, name=public_form(str(source))), home)
        chain = _earlier_runs(home, identity, options)
        earlier = chain.runs[0].resume_info.parameters if chain else {}
        names = {**earlier, **options.parameters}
        dag, problems = read_source(source, names, options.platform, options.for_bundle())
        return dag, problems, identity, chain
    dag, problems = read_source(source, bundle=options.for_bundle())
    home = store_folder(options.home, dag.folder)
    identity = identity or identify(dag, home, options.name, caller_id(home)).deployed(
        options.target, options.variables
    )
    try:
        return dag, problems, identity, _earlier_runs(home, identity, options, dag)
    except NbdagError:
        if any(not problem.is_warning for problem in problems):
            raise DagError(problems) from None  # a DAG that was misread matches no run
        raise


def _earlier_runs(
    home: Path, identity: Identity, options: Options, dag: Dag | None = None
) -> ResumeChain | None:
    if not (options.resume or options.only or options.start_at):
        return None
    wanted = options.resume if isinstance(options.resume, str) else LATEST
    chain = find_resume_chain(home, identity, wanted)
    if options.resume and chain is None:
        hint = _why_no_run(dag, home, identity) if dag else ""
        raise NbdagError(f"There is no run of this DAG to resume in {home}.{hint}")
    return chain


def _why_no_run(dag: Dag, home: Path, identity: Identity) -> str:
    """A sentence on why the runs that the user may mean count as another DAG's."""
    if dag.file is None:
        return "" if dag.name else " Only a DAG with a 'name' may change its activities."
    recent = readable(islice(run_folders(home), _RUNS_SEARCHED_FOR_HINT), [])
    run = next((run for run in recent if run.resume_info.file == str(dag.file)), None)
    if run is None or identity.owns(run):
        return ""
    if run.name == identity.name:
        return f" Run {run.id} is of the same job. Give the same --target and --var as it had."
    return (
        f" Run {run.id} is of the same file, but as {run.name!r}. "
        "Give the DAG that 'name' or, for a bundle, the same --job and --target."
    )


def _context(
    dag: Dag, options: Options, identity: Identity, chain: ResumeChain | None
) -> RunContext:
    home, data = store_folder(options.home, dag.folder), data_folder(options.data, dag.folder)
    index = project_index(dag.folder, home, data)
    run_id = new_run_id(home, identity.tag)
    secrets, namespace = caller_secrets(), caller_namespace()
    return RunContext(
        run_id,
        dag.folder,
        home,
        data,
        index,
        secrets,
        namespace,
        keeps_failed_kernels=options.debug,
        earlier_runs=tuple(run.id for run in chain.runs) if chain else (),
        repeats_work=bool(options.rerun) or not options.resume,
        digest=lambda value: Digester(secrets).digest(value, is_secret=True),
    )


def _saving(dag: Dag, source: Source, options: Options) -> Dag:
    """A lone notebook's DAG with `--save-as`, whose paths are from the working directory."""
    if not options.save_as:
        return dag
    if not is_lone_notebook(source):
        raise NbdagError("--save-as is for one notebook. In a DAG, give an activity 'saveAs'.")
    copies = tuple(
        dataclasses.replace(copy, folder=Path.cwd()) for copy in SAVED_COPIES.read(options.save_as)
    )
    activities = {k: dataclasses.replace(v, save_as=copies) for k, v in dag.activities.items()}
    return dataclasses.replace(dag, activities=activities)


def _with_options(dag: Dag, options: Options) -> Dag:
    stubs = Stubs(
        {**dag.stubs.by_name, **options.stubs},
        dag.stubs.covers_placeholders or options.stub_placeholders,
    )
    dag = dataclasses.replace(
        dag.with_defaults(
            platform=options.platform or dag.platform,
            lakehouse=options.lakehouse,
            strict=dag.strict if options.strict is None else options.strict,
        ),
        concurrency=dag.concurrency if options.concurrency is None else options.concurrency,
        timeout=dag.timeout if options.timeout is None else options.timeout or None,
        backend=options.backend or dag.backend,
        stubs=stubs,
    )
    return with_remote_placeholders(dag)
