"""Monday fails at `publish`, Tuesday writes the same staging file, and Monday is resumed."""

import threading
import time
from pathlib import Path

import pytest

import nbdag
from nbdag.api.runs import start_plan
from nbdag.planning.options import Options
from nbdag.planning.plan import plan_run
from tests.run_history.steps import break_, dag, mend, ran, step, work


def stage(day, file):
    work("stage")
    Path(file).write_text(day, encoding="utf-8")


def tidy(file):
    work("tidy")
    Path(f"{file}.tidy").write_bytes(Path(file).read_bytes())


def publish(file):
    work("publish")
    return Path(f"{file}.tidy").read_text(encoding="utf-8")


def nightly(file="staging", *, has_outputs=False, **stage_fields):
    first = {"call": stage, "args": {"day": "@parameters('day')", "file": file}, **stage_fields}
    second = {"call": tidy, "args": {"file": file}, "dependencies": ["stage"]}
    if has_outputs:
        first["outputs"], second["outputs"] = file, f"{file}.tidy"
    last = {"call": publish, "args": {"file": file}, "dependencies": ["tidy"]}
    activities = {"setup": step("setup"), "stage": first, "tidy": second, "publish": last}
    return {"name": "nightly", "parameters": {"day": "mon"}, "activities": activities}


def two_days(project, source, second="tue"):
    break_("publish")
    monday = project.run(source)
    mend()
    later = project.run(source, parameters={"day": second}, check=True)
    mend()
    return monday, later


@pytest.mark.parametrize("fields", [{}, {"forEach": [1, 2], "concurrency": 1}])
@pytest.mark.parametrize("options", [{}, {"only": "publish"}, {"dry_run": True}])
def test_it_is_refused_with_the_run_and_the_ways_on(project, options, fields):
    source = nightly(**fields)
    monday, tuesday = two_days(project, source)
    with pytest.raises(nbdag.NbdagError, match=f"Run {tuesday.id} has repeated") as refused:
        project.run(source, resume=monday.id, **options)
    assert "--rerun stage,tidy" in str(refused.value)
    assert "--reuse stage,tidy" in str(refused.value)
    assert (ran(), len(nbdag.history())) == ([], 2)


@pytest.mark.parametrize("options", [{}, {"only": "publish"}])
def test_the_work_can_be_done_again(project, options):
    monday, _ = two_days(project, nightly())
    assert monday.resume(rerun="stage,tidy", **options)["publish"].exit_value == "mon"
    assert ran() == ["publish", "stage", "tidy"]


def test_the_work_can_be_reused_knowingly_which_holds_for_that_run_alone(project):
    monday, _ = two_days(project, nightly())
    with pytest.raises(nbdag.NbdagError, match=r"--reuse tidy\."):
        monday.resume(reuse="stage")
    resumed = monday.resume(reuse=["stage", "tidy"])
    assert ran() == ["publish"]
    with pytest.raises(nbdag.NbdagError, match="has repeated"):
        resumed.resume()


@pytest.mark.parametrize(
    ("file", "options", "runs"),
    [
        ("@{parameters('day')}", {}, ["publish"]),
        ("@{parameters('day')}", {"only": "publish"}, ["publish"]),
        ("staging", {}, ["publish", "stage", "tidy"]),
    ],
)
def test_declared_outputs_settle_it(project, file, options, runs):
    monday, _ = two_days(project, nightly(file, has_outputs=True))
    assert monday.resume(**options)["publish"].exit_value == "mon"
    assert ran() == runs


@pytest.mark.parametrize("option", ["only", "start_at"])
def test_a_part_is_refused_if_the_outputs_upstream_have_changed(project, option):
    source, part = nightly(has_outputs=True), {option: "publish"}
    project.run(source, check=True)
    project.file("staging.tidy", "edited")
    with pytest.raises(nbdag.NbdagError, match=r"'tidy' succeeded .* outputs are missing or"):
        project.run(source, **part)
    assert project.run(source, reuse="tidy", **part)["publish"].exit_value == "edited"
    assert project.run(source, rerun="tidy", **part)["publish"].exit_value == "mon"


def test_a_later_run_that_did_the_same_is_no_obstacle(project):
    monday, _ = two_days(project, nightly(), second="mon")
    assert monday.resume().ok
    assert ran() == ["publish"]


def test_work_inside_a_nested_dag_counts_too(project):
    inner = {"name": "inner", "dag": nightly(), "args": {"day": "@parameters('day')"}}
    monday, _ = two_days(project, dag(inner, parameters={"day": "mon"}))
    with pytest.raises(nbdag.NbdagError, match="--rerun inner"):
        monday.resume()


@pytest.mark.parametrize("begins_first", ["tue", "mon"])
def test_so_does_an_earlier_run_that_came_to_it_later(project, command, begins_first):
    gates, source = (
        {day: threading.Event() for day in ("tue", "mon")},
        nightly(dependencies=["wait"]),
    )
    source["activities"]["wait"] = {
        "call": lambda day: gates[day].wait(),
        "args": {"day": "@parameters('day')"},
    }
    break_("publish")
    plans = {}
    for day in gates:
        plans[day] = plan_run(source, Options(parameters={"day": day}, quiet=True))
        time.sleep(0.002)  # for a later id
    runs = {day: start_plan(plans[day]) for day in sorted(plans, key=begins_first.__ne__)}
    for day in ("mon", "tue"):
        gates[day].set()
        runs[day].wait()
    if begins_first == "tue":
        command("clean", "--keep", 1)
    with pytest.raises(nbdag.NbdagError, match=f"Run {runs['tue'].id} has repeated"):
        runs["mon"].resume()


def test_the_flags_are_checked(project, command):
    project.file("dag.yaml", "activities: {a: {call: 'os:getcwd'}}")
    assert command("run", "dag.yaml")[0] == 0
    for flags, message in (
        (["--reuse", "a"], "needs --resume"),
        (["--resume", "--rerun", "b"], "--rerun: there is no activity 'b'"),
        (["--resume", "--rerun", "a", "--reuse", "a"], "both --rerun and --reuse"),
    ):
        code, printed = command("run", "dag.yaml", *flags)
        assert (code, message in printed) == (2, True)
