"""A module queries a database, a folder or a scan as it loads, which nbdag cannot watch."""

import json

import pytest

from tests.backends.function.test_early_reads import call

DB = """
import contextlib, pathlib, sqlite3
FILE, DATA = "days.db", pathlib.Path(__file__).parent / "data"
def query(sql, *values):
    with contextlib.closing(sqlite3.connect(FILE)) as connection, connection:
        return connection.execute(sql, values).fetchall()
"""
WRITE = """
import pandas
def write(day):
    pandas.DataFrame({"day": [day]}).to_parquet("data/days.parquet")
"""
DUCKDB = "import duckdb\nc = duckdb.connect()\n"
FROM_DUCKDB = "c.sql('from t').fetchall()[0][0]"
#: A module's own statements, and how its function then gets the day.
READERS = {
    "folder": ("import pandas\nT = pandas.read_parquet('data')", "T.day[0]"),
    "pattern": ("import polars\nT = polars.read_parquet('data/*.parquet')", "T['day'][0]"),
    "config": (
        "import db, polars\nS = polars.scan_parquet(db.DATA / 'days.parquet')\nT = S.collect()",
        "T['day'][0]",
    ),
    "computed": (
        DUCKDB + "import db\nT = c.query(f\"from '{db.DATA}/*.parquet'\").df()",
        "T.day[0]",
    ),
    "scan": ("import polars\nT = polars.scan_parquet('data').collect()", "T['day'][0]"),
    "dataset": (
        "from pyarrow import dataset\nT = dataset.dataset('data').to_table()",
        "str(T[0][0])",
    ),
    "table": (DUCKDB + "c.execute(\"create table t as from 'data/days.parquet'\")", FROM_DUCKDB),
    "script": (DUCKDB + "c.execute(open('make.sql').read())", FROM_DUCKDB),
    "name": (
        "import duckdb as c, pandas\nt = pandas.read_parquet('data/days.parquet')",
        FROM_DUCKDB,
    ),
}
LOAD = """
import os, db
db.query("create table if not exists loaded (id)")
LAST = db.query("select coalesce(max(id), 0) from loaded")[0][0]
def load():
    for id in range(LAST + 1, 3): db.query("insert into loaded values (?)", id)
def count():
    assert not os.path.exists("down")
    return db.query("select count(*) from loaded where id > ?", LAST)[0][0]
def total(): return db.query("select count(*) from loaded")[0][0]
"""


@pytest.fixture(autouse=True)
def modules(project):
    project.file("db.py", DB)
    project.file("writer.py", WRITE)
    project.file("job.py", LOAD)
    (project.folder / "data").mkdir()


def chain(*functions):
    names = [function.partition(":")[2] for function in functions]
    return {"activities": {names[n]: call(each, *names[:n]) for n, each in enumerate(functions)}}


def from_command_line(project, *flags):
    ended = project.cli("run", "dag.json", "--json", *flags)
    activities = json.loads(ended.stdout).get("activities", {})
    return {name: each["exit_value"] for name, each in activities.items()}, ended.stderr


def test_a_function_gets_the_files_that_its_upstream_wrote(project, run):
    project.file("make.sql", "create table t as select * from 'data/days.parquet';")
    run({"activities": {"write": call("writer:write", args={"day": "sun"})}})
    for kind, (top, value) in READERS.items():
        project.file(f"by_{kind}.py", f"{top}\ndef day(): return {value}")
    for day in ("mon", "tue"):
        activities = {kind: call(f"by_{kind}:day", "write") for kind in READERS}
        activities["write"] = call("writer:write", args={"day": day})
        assert run({"activities": activities})[0] == {"write": None, **dict.fromkeys(READERS, day)}


def test_a_module_that_a_function_imports_gets_the_new_files_in_the_next_run(project, run):
    top, value = READERS["scan"]
    project.file("days.py", f"{top}\nDAY = {value}")
    project.file("late.py", "def day():\n  import days\n  return days.DAY")
    for day in ("mon", "tue", "wed"):
        activities = {"write": call("writer:write", args={"day": day})}
        assert (
            run({"activities": {**activities, "day": call("late:day", "write")}})[0]["day"] == day
        )


def test_each_run_in_a_kernel_asks_again(project, run):
    project.file("late.py", "def load():\n  import job\n  job.load()")
    for loader in ("late:load", "job:load"):
        run(chain(loader))
        run(chain(loader))
        assert run(chain("job:total"))[0] == {"total": "2"}


def test_a_module_that_only_makes_its_tables_is_imported_once(project, run):
    project.file(
        "schema.py",
        """
        import gc, sqlite3
        print(1, file=open("imports", "a"))
        c = sqlite3.connect(":memory:")
        c.executescript("create table t (x); create view v as select * from t")
        gc.collect()
        def use(): return str(type(c))
        """,
    )
    for _ in range(2):
        run(chain("job:load", "schema:use"))
    assert (project.folder / "imports").read_text() == "1\n"


@pytest.mark.parametrize(
    "top",
    [
        "N = loaded = db.query('select count(*) from loaded')",
        "N = dict(sqlite3.connect(db.FILE).execute('select id, id from loaded'))",
        "c = sqlite3.connect(db.FILE).cursor()\nc.execute('select * from loaded')\nN = list(c)",
        "import pandas\nN = len(pandas.read_sql('select * from loaded', sqlite3.connect(db.FILE)))",
    ],
)
def test_an_answer_from_before_the_upstream_is_refused(project, run, kernel, top):
    project.file("report.py", f"import db, sqlite3\n{top}\ndef n(): return N\ndef other(): pass")
    run(chain("job:total"))
    nested = {"dag": chain("report:other", "report:n"), "dependencies": ["load"]}
    dag = {"name": "report", "activities": {"load": call("job:load"), "inner": nested}}
    for resume in (False, True):
        reply = kernel.run(f"nbdag.run({dag}, check=True, quiet=True, resume={resume})")
        assert "'n' failed: report.py ran a query on line" in reply.text
    run({"activities": {"inner": {"dag": chain("report:n")}}})


def test_a_table_that_the_module_makes_for_itself_is_no_query(project, run):
    project.file(
        "own.py",
        """
        import db, duckdb
        db.query("select 1")
        c = duckdb.connect()
        c.execute("create table t (x int); insert into t select * from range(3)")
        N = len(c.execute("select * from t").fetchall())
        def n(): return N
        """,
    )
    assert run(chain("job:load", "own:n"))[0]["n"] == "3"


def test_a_very_long_statement_is_no_obstacle(project, run):
    project.file("long.py", f"X = 'x'{'.strip()' * 300}\ndef x(): return X")
    assert run(chain("long:x"))[0] == {"x": "x"}


def test_models_on_another_modules_base_can_be_imported_anew(project, run):
    project.file("base.py", "from sqlalchemy import orm\nBase = orm.declarative_base()")
    model = """
        import base, sqlalchemy
        class Row(base.Base):
            __tablename__ = "rows"
            {} = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)
        def column(): return Row.__table__.columns.keys()[0]
        """
    for name in ("id", "key"):
        project.file("models.py", model.format(name))
        assert run(chain("models:column"))[0] == {"column": name}


def test_a_cell_can_repeat_a_change_that_the_new_import_undid(project, run, kernel):
    project.file("options.py", LOAD + "OPTIONS = {}\ndef get(): return OPTIONS")
    change, dag = "import options; options.OPTIONS.update(a=1)", chain("options:get")
    kernel.run(change)
    assert run(dag)[0] == {"get": '{"a": 1}'}
    assert "undid options.OPTIONS.update(...)" in kernel.run(f"nbdag.run({dag})").text
    kernel.run(change)
    assert run(dag)[0] == {"get": '{"a": 1}'}


@pytest.mark.parametrize(
    "top",
    [
        "db.query('delete from loaded')",
        "import shutil; shutil.rmtree('out', ignore_errors=True)",
        "open('log.csv', 'w').close()",
        "import duckdb; duckdb.sql('create table if not exists t as select 1')",
    ],
)
def test_a_module_that_would_undo_work_is_not_imported_again(project, top):
    project.file("report.py", f"import db\n{top}\nN = open('n.txt').read()\ndef n(): return N")
    project.file("n.txt", "")
    project.file("touch.py", "def touch(): print(1, file=open('n.txt', 'w'))")
    project.file("dag.json", json.dumps(chain("job:load", "touch:touch", "report:n")))
    assert "line 2 of report.py would delete or write data again" in from_command_line(project)[1]
    project.file("dag.json", json.dumps(chain("job:total")))
    assert from_command_line(project)[0] == {"total": "2"}


def test_a_watermark_stays_for_the_run_that_moves_it_and_for_its_resume(project, run, kernel):
    dag, down = {"name": "load", **chain("job:load", "job:count")}, project.file("down", "")
    kernel.run(f"nbdag.run({dag})")
    down.unlink()
    assert run(dag, resume=True) == ({"load": None, "count": "2"}, {"load"})


def test_a_failed_load_of_another_table_keeps_the_watermark(project, run, kernel):
    copy = """
def copy():
    assert not os.path.exists("down")
    db.query("create table copy (id)")
    db.query("insert into copy values (?)", LAST)
    return LAST"""
    project.file("job.py", LOAD + copy)
    dag, down = {"name": "load", **chain("job:load", "job:copy")}, project.file("down", "")
    kernel.run(f"nbdag.run({dag})")
    down.unlink()
    assert run(dag, resume=True) == ({"load": None, "copy": "0"}, {"load"})


def test_a_part_does_not_load_again_with_the_old_watermark(project, run):
    dag = {"name": "load", **chain("job:load", "job:total")}
    run(dag)
    assert run(dag, start_at="load")[0]["total"] == "2"


def test_a_load_that_failed_halfway_is_not_repeated_with_its_watermark(project, run, kernel):
    fails = "; assert not os.path.exists('down')\ndef count"
    project.file("job.py", LOAD.replace("\ndef count", fails))
    dag, down = {"name": "load", **chain("job:load", "job:total")}, project.file("down", "")
    dag["activities"]["load"] |= {"retry": 1, "retryIntervalInSeconds": 0}
    assert "could add its rows twice" in kernel.run(f"nbdag.run({dag}, check=True)").text
    down.unlink()
    assert run(dag, resume=True)[0]["total"] == "2"


@pytest.mark.parametrize(("table", "status"), [("loaded", "error"), ("other", "ok")])
def test_a_function_is_retried_with_a_lookup_that_it_does_not_change(
    project, kernel, table, status
):
    project.file(
        "lookup.py",
        f"""
        import db, job
        db.query("create table other (id)")
        IDS, tries = dict(db.query("select id, id from loaded")), []
        def add():
            db.query("insert into {table} values (?)", len(IDS))
            tries.append(1)
            assert len(tries) == 2
        """,
    )
    dag = {"activities": {"add": call("lookup:add", retry=1, retryIntervalInSeconds=0)}}
    assert kernel.run(f"import nbdag; nbdag.run({dag}, check=True)").status == status


def test_a_resume_goes_on_if_a_cursor_gives_the_same_answer(project):
    project.file(
        "lookup.py",
        """
        import os, sqlite3
        cursor = sqlite3.connect("days.db").cursor()
        cursor.execute("select name from sqlite_master")
        NAMES = cursor.fetchall()
        def first(): return len(NAMES)
        def second(): return len(NAMES) + len(open("up").read())
        """,
    )
    project.file("dag.json", json.dumps(chain("lookup:first", "lookup:second")))
    from_command_line(project)
    project.file("up", "")
    assert from_command_line(project, "--resume")[0] == {"first": "0", "second": "0"}


def test_a_resume_asks_before_it_goes_on_with_another_answer(project):
    project.file("fill.py", "import db\ndef fill(): db.query('insert into loaded values (1)')")
    project.file("dag.json", json.dumps(chain("job:total", "fill:fill", "job:count")))
    down = project.file("down", "")
    from_command_line(project)
    down.unlink()
    assert "'count' would not get the answer" in from_command_line(project, "--resume")[1]


def test_a_resume_asks_before_it_repeats_work_with_another_answer(project):
    down = project.file("down", "")
    project.file("dag.json", json.dumps(chain("job:load", "job:count", "job:total")))
    from_command_line(project)
    down.unlink()
    assert "job.py ran a query on line 3 again" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--reuse", "load")[0]["total"] == "2"


@pytest.mark.parametrize(("flag", "rows"), [("--reuse", "2"), ("--rerun", "3")])
def test_a_resume_asks_before_it_repeats_work_on_a_kept_connection(project, flag, rows):
    project.file(
        "kept.py",
        """
        import os, db, duckdb
        connection = duckdb.connect("rows.duckdb")
        connection.execute("create table if not exists t (x int)")
        def first(): connection.execute("insert into t values (1)")
        def second(): first()
        def between(): print(1, file=open("calls", "a"))
        def count():
            assert not os.path.exists("down")
            return connection.sql("select count(*) from t").fetchall()[0][0]
        """,
    )
    down = project.file("down", "")
    dag = chain("kept:first", "kept:between", "kept:second", "kept:count")
    project.file("dag.json", json.dumps(dag))
    from_command_line(project)
    down.unlink()
    assert "add --reuse first,second." in from_command_line(project, "--resume")[1]
    assert (
        from_command_line(project, "--resume", "--reuse", "first", flag, "second")[0]["count"]
        == rows
    )
    assert (project.folder / "calls").read_text() == "1\n"


def test_a_connection_of_another_thread_is_explained(project):
    project.file("kept.py", "import sqlite3\nc = sqlite3.connect('')\ndef use(): c.cursor()")
    project.file("dag.json", json.dumps(chain("kept:use")))
    assert "connect inside the function" in from_command_line(project)[1]
