"""Check a DAG as a whole before it runs, and say where each attempt goes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbdag.backends.registry import backend_class, backend_name
from nbdag.convert import read_dag_file
from nbdag.definition.builder import build_dag
from nbdag.definition.graph import check_graph
from nbdag.definition.parameters import mask_parameters, unknown_parameter, with_declared_types
from nbdag.definition.reading import DAG_SUFFIXES
from nbdag.errors import DagError, NbdagError, Problem, raise_unless_warnings
from nbdag.expressions import Expression
from nbdag.limits import MAX_RUN_NESTING
from nbdag.model.backend import Backend, Doubt, EarlierSuccess, RunContext
from nbdag.model.dag import Activity, Dag
from nbdag.model.results import Result
from nbdag.notebook_files import is_notebook
from nbdag.notebook_files.urls import is_url
from nbdag.planning.destinations import Destinations
from nbdag.planning.stubs import StubUse, as_call, placeholder_problem, with_remote_placeholders
from nbdag.platforms import read_secret
from nbdag.steps import is_data_step
from nbdag.utils import resolve_path

#: The backend of every activity with a `call`.
FUNCTION_BACKEND = "function"


class Planner:
    """Checks one run's DAGs, and owns its backends."""

    def __init__(self, context: RunContext, *, reads_secrets: bool = True) -> None:
        self.context, self._reads_secrets = context, reads_secrets
        self._backends: dict[tuple[str, str], Backend] = {}
        self._files: dict[Path, tuple[Dag, list[Problem]]] = {}
        self._checked: set[tuple[object, ...]] = set()
        self._saves_copies = False
        self.stub_use, self.destinations = StubUse(), Destinations(context)

    @property
    def backends(self) -> list[Backend]:
        return list(self._backends.values())

    def doubt_about(self, success: EarlierSuccess) -> Doubt | None:
        return next(filter(None, (each.doubt_about(success) for each in self.backends)), None)

    def check(self, dag: Dag, including: tuple[Path, ...] = ()) -> list[Problem]:
        """Every fault and warning, in this DAG and in those that it is known to run."""
        including = (*including, dag.file) if dag.file else including
        problems = list(check_graph(dag))
        for name in dag.backends:
            try:
                backend_name(name)
            except NbdagError as error:
                problems.append(Problem(f"'backends': {error}", dag.source))
        mask_parameters(dag, dag.parameters, self.context.secrets)
        for activity in dag.activities.values():
            self.context.secrets.add_credentials({**activity.args, "": activity.for_each})
            self.context.secrets.add_credentials({**activity.env, **activity.spark_conf})
            copies = (copy.path for copy in activity.save_as)
            self.context.secrets.add_url_credentials(activity.path, *copies)
            self._saves_copies |= bool(activity.save_as)
            self.stub_use.add(dag, activity)
            if activity.mark_as is None:
                problems.extend(self._check_activity(dag, activity, including))
        return problems

    def backend(self, dag: Dag, activity: Activity) -> tuple[str, Backend]:
        name = FUNCTION_BACKEND
        if is_data_step(activity.call):
            return name, self._data_step_backend(dag)
        if activity.call is None:
            name = backend_name(activity.backend or dag.backend)
        settings = dag.backends.get(name, {})
        key = name, repr(settings)
        if key not in self._backends:
            self._backends[key] = backend_class(name)(settings, self.context)
        return name, self._backends[key]

    def with_declared_types(self, dag: Dag) -> Dag:
        """A DAG whose unquoted values suit the parameters that they are given to."""
        typed = {}
        for activity in dag.activities.values():
            is_known = activity.dag or isinstance(activity.path, str)
            if activity.unquoted_args and is_known and not dag.stubs.of(activity):
                with suppress(NbdagError):  # `check` reports it, unless only a platform has it
                    declared = self.declared_parameters(dag, activity, str(activity.path))
                    typed[activity.name] = with_declared_types(activity, declared)
        return dataclasses.replace(dag, activities={**dag.activities, **typed}) if typed else dag

    def declared_parameters(self, dag: Dag, activity: Activity, path: str) -> Mapping[str, Any]:
        """The parameters of the DAG or the notebook that an activity runs, with their defaults."""
        target = activity.dag or self._dag_file(dag, path)
        return (target or self.context.resolver.find(path, dag.folder)).parameters

    def nested_dag(self, dag: Dag, activity: Activity, path: str | None) -> Dag | None:
        """The DAG that an attempt runs, if it runs one."""
        nested = self._nested(dag, activity, path)
        if nested is not None and isinstance(activity.path, Expression):
            self.validate(nested, self._files[nested.file][1] if nested.file else [])
        return nested

    def validate(self, dag: Dag, known: list[Problem] | None = None) -> list[Problem]:
        """Raise `DagError` unless the DAG can run. Gives its warnings."""
        problems = [*(known or []), *self.check(dag)]
        if not dag.is_nested:
            problems += self.stub_use.problems(dag)
        raise_unless_warnings(problems)
        return list(dict.fromkeys(problems))

    def claim_destinations(self, dag: Dag, parameters: Mapping[str, Any]) -> None:
        """Raise `DagError` for a `saveAs` of a valid DAG that is already known to be refused."""
        if self._saves_copies:
            raise_unless_warnings(self.destinations.foresee(dag, parameters, self._known_nested))

    def _known_nested(self, dag: Dag, activity: Activity) -> Dag | None:
        path = activity.path if isinstance(activity.path, str) else None
        return self._nested(dag, activity, path)

    def _data_step_backend(self, dag: Dag) -> Backend:
        from nbdag.backends.local.backend import LocalBackend
        from nbdag.backends.local.data_steps import DataStepBackend

        key = FUNCTION_BACKEND, "data steps"
        if key not in self._backends:
            local = self.backend(dag, Activity("", backend="local"))[1]
            assert isinstance(local, LocalBackend)
            self._backends[key] = DataStepBackend(self.context, local.attachments)
        return self._backends[key]

    def _check_activity(
        self, dag: Dag, activity: Activity, including: tuple[Path, ...]
    ) -> Iterator[Problem]:
        stub = dag.stubs.of(activity)
        if isinstance(stub, Result):  # nothing of it is evaluated but these
            kept = Activity(activity.name, for_each=activity.for_each, when=activity.when)
            yield from self._read_secrets(dag, kept)
        elif stub is None and activity.placeholder:
            yield placeholder_problem(dag, activity)
        else:
            yield from self._read_secrets(dag, activity)
            target = as_call(dataclasses.replace(activity, save_as=()), stub) if stub else activity
            yield from self._check_target(dag, target, including)

    def _check_target(
        self, dag: Dag, activity: Activity, including: tuple[Path, ...]
    ) -> Iterator[Problem]:
        try:
            if nested := self._known_nested(dag, activity):
                yield from _unapplied(dag, activity, "a nested DAG")
                yield from self._check_nested(dag, activity, nested, including)
            else:
                name, backend = self.backend(dag, activity)
                yield from _unapplied(dag, activity, f"the {name} backend", backend)
                can_read = backend.executes_notebooks or not is_url(activity.path)
                if can_read and (backend.runs_scripts or not activity.is_script):
                    yield from backend.check(activity, dag)
        except DagError as error:
            yield from error.problems
        except NbdagError as error:
            yield Problem(str(error), dag.source)

    def _check_nested(
        self, dag: Dag, activity: Activity, nested: Dag, including: tuple[Path, ...]
    ) -> Iterator[Problem]:
        for name in activity.args:
            if name not in nested.parameters:
                yield dag.problem(activity, "args", unknown_parameter(nested, name))
        if activity.dag is not None or nested.file is None:
            yield from self.check(dataclasses.replace(nested, file=None), including)
        elif nested.file in including:
            chain = " -> ".join(file.name for file in (*including, nested.file))
            yield dag.problem(activity, "path", f"a DAG file includes itself: {chain}.")
        elif len(including) > MAX_RUN_NESTING:
            yield dag.problem(activity, "path", f"DAGs nest more than {MAX_RUN_NESTING} deep.")
        elif (key := (nested.file, nested.backend, nested.stubs.outer)) not in self._checked:
            self._checked.add(key)
            yield from self._files[nested.file][1]
            yield from self.check(nested, including)

    def _dag_file(self, dag: Dag, path: str | None) -> Dag | None:
        if path is None or is_url(path) or not path.lower().endswith(DAG_SUFFIXES):
            return None
        file = resolve_path(dag.folder, path).resolve()
        if is_notebook(file):
            return None
        if file not in self._files:
            document = read_dag_file(file)
            self._files[file] = build_dag(document, file.parent, file), document.problems
        return self._files[file][0]

    def _nested(self, dag: Dag, activity: Activity, path: str | None) -> Dag | None:
        nested = activity.dag or self._dag_file(dag, path)
        if nested is None:
            return None
        nested = self.with_declared_types(nested).with_defaults(
            strict=activity.strict if nested.strict is None else nested.strict,
            platform=nested.platform or activity.platform,
            lakehouse=activity.lakehouse,
            session=activity.session,
        )
        nested = inherit_backends(nested, activity.backend or dag.backend, dag.backends)
        return with_remote_placeholders(
            dataclasses.replace(nested, stubs=dag.stubs.within(activity))
        )

    def _read_secrets(self, dag: Dag, activity: Activity) -> Iterator[Problem]:
        secrets = self.context.secrets
        for key, expression in activity.expressions():
            for name in expression.references("secret"):
                try:
                    if self._reads_secrets and name not in secrets.by_name:
                        secrets.by_name[name] = read_secret(name)
                        secrets.add(secrets.by_name[name])
                except NbdagError as error:
                    yield dag.problem(activity, key, str(error))


def notebook_refusals(
    activity: Activity, path: object, runner: str, backend: Backend | None = None
) -> Iterator[tuple[str, str]]:
    """The fields that need nbdag itself to execute a notebook, if this runner would not."""
    if not (backend and backend.executes_notebooks):
        if activity.save_as:
            yield "saveAs", f"'saveAs' needs a notebook on the local or dask backend, not {runner}."
        if is_url(path):
            yield "path", f"a URL as 'path' needs the local or dask backend, not {runner}."


def _unapplied(
    dag: Dag, activity: Activity, runner: str, backend: Backend | None = None
) -> Iterator[Problem]:
    """Name the fields that need a local kernel, if the activity's runner would drop them."""
    if activity.is_script and not (backend and backend.runs_scripts):
        key = "entryPoint" if activity.entry_point else "argv"
        yield dag.problem(activity, key, f"{key!r} needs the local backend, not {runner}.")
    for key, message in notebook_refusals(activity, activity.path, runner, backend):
        yield dag.problem(activity, key, message)
    is_unchecked = backend and not (backend.sets_up_kernels or activity.call)
    if activity.strict and activity.args and is_unchecked:
        message = f"'strict' needs the local or dask backend: {runner} may not see the notebook."
        yield dag.problem(activity, "strict", message)
    keys = [] if backend and backend.sets_up_kernels else activity.kernel_fields()
    if backend and backend.runs_on_platform:
        keys += [key for key in ("schemas", "volumes") if getattr(dag, key)]
    for key in keys:
        # It names no activity, so that only one is kept.
        yield Problem(f"{key!r} has no effect on {runner}.", dag.source, is_warning=True)


def inherit_backends(
    dag: Dag, backend: str | None, settings: Mapping[str, Mapping[str, Any]]
) -> Dag:
    return dataclasses.replace(
        dag, backend=dag.backend or backend, backends={**settings, **dag.backends}, is_nested=True
    )
