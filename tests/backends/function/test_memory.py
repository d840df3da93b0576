"""Functions hand work on in variables, which a reused result does not bring back."""

import json

import pytest

from tests.backends.function.test_early_reads import call
from tests.backends.function.test_queries import chain, from_command_line

DOWN = "import os\ndef check(): assert not os.path.exists('down')\n"
FRAME = """
import functools, pandas
def read(): return pandas.DataFrame({'n': [1]})
def triple(frame): frame.loc[0, 'n'] *= 3
def total(frame): return int(frame.n.sum())
"""
#: Modules whose `fill` leaves three rows for `count`.
STORES = {
    "list": "ROWS = []\ndef fill(): ROWS.extend('abc')\ndef count(): return len(ROWS)",
    "global": "N = 0\ndef fill():\n  global N\n  N = 3\ndef count(): return N",
    "new": "def fill():\n  global N\n  N = 3\ndef count(): return N",
    "dict": "T = {'a': []}\ndef fill(): T['a'] += 'abc'\ndef count(): return len(T['a'])",
    "frame": FRAME + "T = read()\ndef fill(): T['n'] = 3\ndef count(): return total(T)",
    "argument": FRAME + "T = read()\ndef fill(): triple(T)\ndef count(): return total(T)",
    "piped": (  # pandas 3 would hand on a copy
        "import polars\nT = polars.DataFrame({'n': [1]})\ndef put(t): t[0, 'n'] = 3\n"
        "def fill(): T.pipe(put)\ndef count(): return T['n'][0]"
    ),
    "alias": FRAME + "T = read()\ndef fill():\n  t = T\n  t['n'] = 3\ndef count(): return total(T)",
    "cached": FRAME
    + "@functools.cache\ndef t(): return read()\n"
    + "def fill(): triple(t())\ndef count(): return total(t())",
    "getter": FRAME
    + "T = None\ndef t():\n  global T\n  if T is None: T = read()\n  return T\n"
    + "def fill(): t()['n'] = 3\ndef count(): return total(t())",
    "loop": FRAME
    + "T, U = read(), read()\ndef fill():\n  for t in (U, T): t['n'] = 3\n"
    + "def count(): return total(T)",
    "listed": FRAME
    + "ALL = [T := read()]\ndef fill():\n  for t in ALL: t['n'] = 3\ndef count(): return total(T)",
    "queried": FRAME
    + "import duckdb\nT = read()\ndef fill(): T['n'] = 3\n"
    + "def count(): return duckdb.sql('select n from T').fetchall()[0][0]",
    "library": (
        "import io\nB = io.StringIO()\n"
        "def fill(): print('ab', file=B)\ndef count(): return len(B.getvalue())"
    ),
    "cookies": (
        "import requests\nS = requests.Session()\n"
        "def fill(): S.cookies.set_cookie(cookie())\n"
        "def cookie(): return requests.cookies.create_cookie('n', '3')\n"
        "def count(): return S.cookies.get('n', '0')"
    ),
    "table": (
        "from rich.table import Table\nT = Table('n')\n"
        "def fill():\n  for row in 'abc': T.add_row(row)\ndef count(): return T.row_count"
    ),
    "singleton": (
        "class C:\n  it, n = None, 0\n  def __new__(cls):\n"
        "    cls.it = cls.it or super().__new__(cls)\n    return cls.it\n"
        "def fill(): C().n = 3\ndef count(): return C().n"
    ),
    "metaclass": (
        "class One(type):\n  all = {}\n"
        "  def __call__(cls): return cls.all.setdefault(cls, super().__call__())\n"
        "class C(metaclass=One):\n  n = 0\n  def put(self): self.n = 3\n"
        "def fill(): C().put()\ndef count(): return C().n"
    ),
    "object": (
        "class Job:\n  n = 0\n  def fill(self): self.n = 3\n  def count(self): return self.n\n"
        "job = Job()\nfill, count = job.fill, job.count"
    ),
    "class": "class C: n = 0\ndef fill(): C.n = 3\ndef count(): return C.n",
    "helper": (
        "ROWS = []\ndef add(rows): rows += 'abc'\n"
        "def fill(): add(ROWS)\ndef count(): return len(ROWS)"
    ),
    "module": "import state\ndef fill(): state.N = 3\ndef count(): return state.N",
    "queue": (
        "import queue\nQ = queue.Queue()\n"
        "def fill():\n  for row in 'abc': Q.put(row)\ndef count(): return Q.qsize()"
    ),
    "database": (
        "import duckdb\n_c = None\ndef c():\n  global _c\n"
        "  if _c is None: _c = duckdb.connect().execute('create table t (x int)')\n  return _c\n"
        "def fill(): c().execute('insert into t values (1), (2), (3)')\n"
        "def count(): return len(c().execute('select * from t').fetchall())"
    ),
    "environment": (
        "def fill(): os.environ['ROWS'] = '3'\ndef count(): return os.getenv('ROWS', '0')"
    ),
}
#: Modules whose functions change a variable, and do not need each other for it.
INDEPENDENT = {
    "lazy": (
        "_n = None\ndef n():\n  global _n\n  if _n is None: _n = 3\n  return _n\n"
        "def fill(): n()\ndef count(): return n()"
    ),
    "memo": (
        "M = {}\ndef n(k):\n  if k not in M: M[k] = 3\n  return M[k]\n"
        "def fill(): n(1)\ndef count(): return n(1)"
    ),
    "tally": "LOG = []\ndef fill(): LOG.append(1)\ndef count():\n  LOG.append(2)\n  return 3",
    "scratch": "def fill():\n  global n\n  n = 1\ndef count():\n  global n\n  n = 3\n  return n",
    "copy": FRAME
    + "T = read()\ndef tripled(t):\n  t = t.copy()\n  triple(t)\n  return t\n"
    + "def fill(): tripled(T)\ndef count(): return total(tripled(T))",
    "log": (
        "import pathlib\npathlib.Path('job.log').unlink(True)\n"
        "def fill(): pass\ndef count(): return 3"
    ),
    "own": "N = 0\ndef fill():\n  global N\n  N += 1\ndef count(): return 3",
}
JOB = chain("job:fill", "job:check", "job:count")


def fail_midway(project, source, dag=JOB):
    project.file("state.py", "N = 0")
    project.file("job.py", DOWN + source)
    project.file("dag.json", json.dumps(dag))
    down = project.file("down", "")
    from_command_line(project)
    down.unlink()


@pytest.mark.parametrize("kind", STORES)
def test_a_resume_in_a_new_process_asks_for_what_was_in_memory(project, kind):
    fail_midway(project, STORES[kind])
    assert "uses, does not hold what" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--rerun", "fill")[0]["count"] == "3"


def test_a_resume_in_the_same_kernel_still_has_it(project, run, kernel):
    project.file("state.py", "N = 0")
    for kind, source in STORES.items():
        project.file(f"by_{kind}.py", DOWN + source)
        steps = (f"by_{kind}:{name}" for name in ("fill", "check", "count"))
        dag, down = {"name": kind, **chain(*steps)}, project.file("down", "")
        kernel.run(f"nbdag.run({dag})")
        down.unlink()
        has_connection = kind == "database"  # which cannot be compared
        values, reused = run(dag, resume=True, **{"reuse": "fill"} if has_connection else {})
        assert (kind, values["count"], reused) == (kind, "3", {"fill"})


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_a_variable_that_no_other_activity_needs_is_no_obstacle(project, kind):
    fail_midway(project, INDEPENDENT[kind])
    assert from_command_line(project, "--resume")[0]["count"] == "3"


@pytest.mark.parametrize("flag", ["--only", "--start-at"])
def test_a_part_asks_too(project, flag):
    fail_midway(project, STORES["list"])
    assert from_command_line(project)[0]["count"] == "3"
    assert "job.ROWS, which 'count' uses" in from_command_line(project, flag, "count")[1]
    assert from_command_line(project, flag, "count", "--reuse", "fill")[0]["count"] == "0"


@pytest.mark.parametrize(
    "top",
    [
        "import duckdb; c = duckdb.connect()",
        "import sqlite3; c = sqlite3.connect(':memory:', check_same_thread=False)",
    ],
)
def test_a_part_asks_for_a_table_that_was_in_memory(project, top):
    source = """
c.execute('create table t (x int)')
def fill(): c.execute('insert into t values (1)')
def count(): return len(c.execute('select * from t').fetchall())"""
    fail_midway(project, top + source)
    flags = "--start-at", "check"
    assert "line 3 of job.py has run again" in from_command_line(project, *flags)[1]
    assert from_command_line(project, *flags, "--rerun", "fill")[0]["count"] == "1"


def test_the_cache_does_not_stand_in_for_a_function_that_fills_a_variable(project):
    project.file("job.py", STORES["list"])
    activities = {"fill": call("job:fill", cache=True), "count": call("job:count", "fill")}
    project.file("dag.json", json.dumps({"activities": activities}))
    assert [from_command_line(project)[0]["count"] for _ in range(2)] == ["3", "3"]


def test_an_edit_that_resets_the_variable_is_noticed(project, run, kernel):
    project.file("job.py", DOWN + STORES["list"].replace("len(ROWS)", "len(ROWS) / 0"))
    dag = {"name": "job", **JOB}
    kernel.run(f"nbdag.run({dag})")
    project.file("job.py", DOWN + STORES["list"])
    assert "add --rerun fill." in kernel.run(f"nbdag.run({dag}, resume=True)").text
    assert run(dag, resume=True, rerun=["fill"])[0]["count"] == "3"


def test_a_resume_does_not_change_a_notebooks_variable_twice(project, run, kernel):
    kernel.run(DOWN + "N = 1\ndef double():\n  global N\n  N *= 2\ndef get(): return N")
    steps = {
        "double": call("double"),
        "check": call("check", "double"),
        "get": call("get", "check"),
    }
    dag, down = {"name": "job", "activities": steps}, project.file("down", "")
    kernel.run(f"nbdag.run({dag})")
    kernel.run(f"nbdag.run({dag}, resume=True)")
    down.unlink()
    assert run(dag, resume=True) == ({"double": None, "check": None, "get": "2"}, {"double"})
    kernel.run("N = 5")
    assert "N, which 'get' uses, does not" in kernel.run(f"nbdag.run({dag}, resume=True)").text


@pytest.mark.parametrize(
    "top",
    [
        "import shutil; shutil.rmtree('out', ignore_errors=True); os.mkdir('out')",
        "import shutil\nclass Job:\n  def __init__(self): self.reset()\n"
        "  def reset(self): shutil.rmtree('out', True); os.mkdir('out')\njob = Job()",
        "os.makedirs('out', exist_ok=True); open('out/rows', 'w').close()",
    ],
)
def test_an_import_that_deletes_the_earlier_work_is_noticed(project, top):
    source = """
def fill(): print('ab', file=open('out/rows', 'a'))
def count(): return sum(os.path.getsize(each) for each in os.scandir('out'))"""
    dag = json.loads(json.dumps(JOB))
    dag["activities"]["fill"]["cache"] = True
    fail_midway(project, top + source, dag)
    assert "of job.py has run again, which" in from_command_line(project, "--resume")[1]
    whole = from_command_line(project, "--resume", "--rerun", "fill")[0]["count"]
    assert int(whole) >= 3
    assert from_command_line(project)[0]["count"] == whole


def test_a_table_of_duckdbs_default_connection_is_asked_for(project):
    source = """import duckdb
def fill(): duckdb.execute('create table t as select 3')
def count(): return duckdb.sql('from t').fetchall()[0][0]"""
    fail_midway(project, source)
    assert "table t, which 'count' uses" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--rerun", "fill")[0]["count"] == "3"


LAZY_CONNECTION = """import sqlite3
_c = None
def c():
    global _c
    if _c is None: _c = sqlite3.connect('rows.db', check_same_thread=False)
    return _c
def fill():
    c().execute('create table if not exists t (x)')
    c().execute('insert into t values (1)')
def count():
    c().commit()
    return len(c().execute('select * from t').fetchall())
"""


def test_rows_that_were_never_committed_are_asked_for(project):
    fail_midway(project, LAZY_CONNECTION)
    assert "job._c, which 'count' uses" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--rerun", "fill")[0]["count"] == "1"


def test_a_connection_that_the_run_opened_does_not_repeat_a_success(project, run, kernel):
    project.file("job.py", DOWN + LAZY_CONNECTION.replace("(1)')", "(1)').connection.commit()"))
    dag, down = {"name": "job", **JOB}, project.file("down", "")
    kernel.run(f"nbdag.run({dag})")
    down.unlink()
    assert "uses _c, which cannot be compared" in kernel.run(f"nbdag.run({dag}, resume=True)").text
    assert run(dag, resume=True, reuse="fill")[0]["count"] == "1"


def test_a_lazy_setting_does_not_repeat_a_success(project):
    source = """_file = None
def file():
    global _file
    if _file is None: _file = 'rows'
    return _file
def first(): print(1, file=open(file(), 'a'))
def second(): print(2, file=open(file(), 'a'))
def count(): return open(file()).read()"""
    fail_midway(project, source, chain("job:first", "job:second", "job:check", "job:count"))
    assert from_command_line(project, "--resume")[0]["count"] == "1\n2\n"


STAMPED = """import uuid
BATCH = uuid.uuid4().hex
def fill(): print(BATCH, file=open('rows', 'a'))
def count(): return len(open('rows').readlines())"""


def test_a_value_that_differs_at_each_import_does_not_repeat_a_success(project):
    fail_midway(project, STAMPED)
    assert "'fill' reads BATCH, whose value" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--reuse", "fill")[0]["count"] == "1"


def test_nor_does_it_when_an_edit_to_another_function_reloads_it(project, run, kernel):
    project.file("job.py", DOWN + STAMPED + " / 0")
    dag = {"name": "job", **JOB}
    kernel.run(f"nbdag.run({dag})")
    project.file("job.py", DOWN + STAMPED)
    assert "'fill' reads BATCH, whose value" in kernel.run(f"nbdag.run({dag}, resume=True)").text
    assert run(dag, resume=True, reuse="fill")[0]["count"] == "1"


def test_the_cache_sees_what_upstream_put_on_a_shared_object(project):
    project.file("job.py", STORES["object"].replace("= 3", "= open('n').read()"))
    activities = {"fill": call("job:fill"), "count": call("job:count", "fill", cache=True)}
    project.file("dag.json", json.dumps({"activities": activities}))
    for rows in ("3", "4"):
        project.file("n", rows)
        assert from_command_line(project)[0]["count"] == rows


def test_an_edited_step_names_the_one_that_makes_its_variable_anew(project, run, kernel):
    step = "def scale():\n  global N\n  N *= {}"
    kernel.run("def make():\n  global N\n  N = 1\ndef get(): return N\n" + step.format(2))
    steps = {"make": call("make"), "scale": call("scale", "make"), "get": call("get", "scale")}
    run(dag := {"name": "job", "activities": steps})
    kernel.run(step.format(3))
    assert "add --rerun make." in kernel.run(f"nbdag.run({dag}, resume=True)").text
    assert run(dag, resume=True, rerun="make")[0]["get"] == "3"


def test_a_part_asks_if_a_watermark_has_moved_before_the_work_that_is_left(project):
    source = """LAST = open('last.txt').read()
def fill(): print(LAST, 1, file=open('last.txt', 'w'))
def first(): return LAST
def count(): return LAST"""
    project.file("last.txt", "0")
    fail_midway(project, source, chain("job:first", "job:fill", "job:check", "job:count"))
    assert "last.txt changed during" in from_command_line(project, "--start-at", "check")[1]


@pytest.mark.parametrize(
    "source",
    [
        "def fill(): print(1, file=open('rows', 'a'))\ndef count(): return json.dumps(rows())",
        "class Job:\n  def fill(self): print(1, file=open('rows', 'a'))\n"
        "  def count(self): return json.dumps(rows())\nfill, count = Job().fill, Job().count",
    ],
)
def test_an_import_that_mends_another_function_does_not_repeat_a_success(project, source):
    source = f"def rows(): return len(open('rows').readlines())\n{source}"
    fail_midway(project, source)
    project.file("job.py", f"{DOWN}import json\n{source}")
    assert "edited outside the function" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--reuse", "fill,check")[0]["count"] == "1"


def test_a_cell_that_is_run_again_is_an_edit_only_if_its_assignment_is(project, run, kernel):
    cell = STAMPED.replace("uuid.uuid4().hex", "uuid.uuid4().hex[:{}]")
    dag = {"name": "job", "activities": {"fill": call("fill"), "count": call("count", "fill")}}
    kernel.run(cell.format(20))
    run(dag)
    kernel.run(cell.format(20))
    assert "'fill' reads BATCH" in kernel.run(f"nbdag.run({dag}, resume=True)").text
    kernel.run(cell.format(21))
    assert run(dag, resume=True) == ({"fill": None, "count": "2"}, set())


def test_the_cache_sees_a_variable_that_only_a_query_names(project, run, kernel):
    kernel.run(FRAME + "def count(): return len(read().query('n > @LEAST'))")
    for least, rows in ((0, "1"), (5, "0")):
        kernel.run(f"LEAST = {least}")
        assert run({"activities": {"count": call("count", cache=True)}})[0] == {"count": rows}


def test_an_engine_that_the_run_has_used_is_no_obstacle(project, run, kernel):
    source = """import pandas, sqlalchemy
engine = sqlalchemy.create_engine('sqlite:///rows.db')
def fill(): pandas.DataFrame({'n': [1]}).to_sql('t', engine, if_exists='append')
def count(): return len(pandas.read_sql('t', engine))"""
    project.file("job.py", DOWN + source)
    dag, down = {"name": "job", **JOB}, project.file("down", "")
    kernel.run(f"nbdag.run({dag})")
    down.unlink()
    assert run(dag, resume=True) == ({"fill": None, "check": None, "count": "1"}, {"fill"})


STEPS = (
    DOWN
    + FRAME
    + """
def make():
    global T
    T = read()
def scale():
    global T
    BODY
def count(): return total(T)"""
)


def steps(**fields):
    scale = call("scale", "make", **fields)
    activities = {"make": call("make"), "scale": scale, "count": call("count", "scale")}
    return {"name": "job", "activities": activities}


@pytest.mark.parametrize("change", ["triple(T)", "T['n'] = T.n * 3", "T = T.assign(n=T.n * 3)"])
def test_a_frame_does_not_get_the_same_change_twice(project, run, kernel, change):
    kernel.run(STEPS.replace("BODY", f"{change}; check()"))
    dag, down = steps(retry=1, retryIntervalInSeconds=0), project.file("down", "")
    assert "would get them twice" in kernel.run(f"nbdag.run({dag}, check=True)").text
    down.unlink()
    assert "get them twice" in kernel.run(f"nbdag.run({dag}, check=True, resume=True)").text
    assert run(dag, resume=True, rerun="make")[0]["count"] == "3"
    assert "get them twice" in kernel.run(f"nbdag.run({dag}, check=True, start_at='scale')").text


@pytest.mark.parametrize("body", ["check(); triple(T)", "T['n'] = T.n.clip(3); check()"])
def test_a_change_that_was_not_made_or_does_not_add_up_is_repeated(project, run, kernel, body):
    kernel.run(STEPS.replace("BODY", body))
    down = project.file("down", "")
    kernel.run(f"nbdag.run({steps()})")
    down.unlink()
    assert run(steps(), resume=True) == ({"make": None, "scale": None, "count": "3"}, {"make"})


def test_an_environment_variable_that_a_helper_set_for_a_notebook_is_asked_for(project):
    project.notebook("show", "import nbdag, os\nnbdag.exit(os.getenv('STAGE', 'dev'))")
    dag = chain("job:fill", "job:check")
    dag["activities"]["show"] = {"dependencies": ["check"]}
    fail_midway(project, "def use(it): os.environ['STAGE'] = it\ndef fill(): use('prod')", dag)
    assert "os.environ.STAGE" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--rerun", "fill")[0]["show"] == "prod"


def test_a_success_from_a_kernel_that_had_taken_up_an_edit_is_not_repeated(project, run, kernel):
    project.file("job.py", f"{DOWN}def fill(): pass")
    run(chain("job:fill"))
    project.file("job.py", DOWN + STAMPED.replace("uuid.uuid4().hex", "1"))
    project.file("dag.json", json.dumps(JOB))
    down = project.file("down", "")
    kernel.run("nbdag.run('dag.json')")
    down.unlink()
    assert "it ran in another process" in from_command_line(project, "--resume")[1]
    assert from_command_line(project, "--resume", "--reuse", "fill")[0]["count"] == "1"


@pytest.mark.parametrize("body", ["T = T[T.n > LEAST]", "T.query('n > @LEAST', inplace=True)"])
@pytest.mark.parametrize("edit", ["LEAST = 0", "def scale():\n  global T\n  T = T[T.n > 0]"])
def test_another_filter_is_not_applied_to_what_the_first_one_left(project, run, kernel, body, edit):
    kernel.run(STEPS.replace("BODY", body) + "\nLEAST = 1")
    assert run(steps())[0]["count"] == "0"
    assert run(steps(), start_at="scale")[0]["count"] == "0"
    kernel.run(edit)
    reply = kernel.run(f"nbdag.run({steps()}, check=True, start_at='scale')")
    assert "T already has the changes" in reply.text
    assert run(steps(), start_at="make")[0]["count"] == "1"
