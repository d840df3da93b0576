"""What the project's modules keep from files and the environment, in a live kernel."""

from textwrap import dedent

import pytest

import nbdag
from tests.support import with_thread_directories

LOAD_ENV = "import os, dotenv\ndotenv.load_dotenv()\nRATE = os.getenv('RATE', '1')"
READ = "open('rate.ini').read().strip()"
#: The module, what a cell does first, and a file as it is before (if it exists) and after an edit.
KEEPERS = {
    "cache": (
        f"import functools\n@functools.cache\ndef rate(): return {READ}",
        "",
        "rate.ini",
        "1",
    ),
    "global": (
        f"kept = None\ndef rate():\n  global kept\n  if kept is None: kept = {READ}\n  return kept",
        "import keeper; keeper.rate()",
        "rate.ini",
        "1",
    ),
    "class": (
        "class C: kept = None\n"
        "def rate():\n  C.kept = C.kept or open('rate.yaml').read().strip()\n  return C.kept",
        "import keeper; keeper.rate()",
        "rate.yaml",
        "1",
    ),
    "property": (
        f"import functools\nclass C:\n  @functools.cached_property\n  def rate(_): return {READ}\n"
        "c = C()\ndef rate(): return c.rate",
        "import keeper; keeper.rate()",
        "rate.ini",
        "1",
    ),
    "optional": (f"try: RATE = {READ}\nexcept OSError: RATE = '1'", "", "rate.ini", None),
    "exists": (
        f"import os\nRATE = {READ} if os.path.exists('rate.ini') else '1'",
        "",
        "rate.ini",
        None,
    ),
    "is_file": (
        f"import pathlib\nRATE = {READ} if pathlib.Path('rate.ini').is_file() else '1'",
        "",
        "rate.ini",
        None,
    ),
    "glob": ("import glob\nRATE = str(len(glob.glob('sql/*.sql')))", "", "sql/b.sql", None),
    "rglob": (
        "import pathlib\nRATE = str(len([*pathlib.Path().rglob('*.sql')]))",
        "",
        "sql/deep/b.sql",
        None,
    ),
    "dict": (
        f"kept = {{}}\ndef rate(k=0):\n  if k not in kept: kept[k] = {READ}\n  return kept[k]",
        "import keeper; keeper.rate()",
        "rate.ini",
        "1",
    ),
    "new .env": (LOAD_ENV, "", ".env", None),
    "loaded .env": (LOAD_ENV, "import dotenv; dotenv.load_dotenv()", ".env", "RATE=1"),
    "imported .env": (LOAD_ENV, "import keeper", ".env", "RATE=1"),
    "decouple": ("from decouple import config\nRATE = config('RATE')", "", ".env", "RATE=1"),
    "dynaconf": (
        "from dynaconf import Dynaconf\nsettings = Dynaconf(settings_files=['s.toml'])\n"
        "def rate(): return str(settings.rate)",
        "import keeper; keeper.settings.rate",
        "s.toml",
        "rate=1",
    ),
}


@pytest.mark.parametrize("kind", KEEPERS)
def test_a_change_to_what_a_module_kept_is_seen(project, run, kernel, kind):
    source, cell, file, before = KEEPERS[kind]
    project.file("keeper.py", f"def rate(): return RATE\n{source}")
    project.file("job.py", "from keeper import rate\ndef read(): return rate()")
    project.notebook("child", "import keeper, nbdag; nbdag.exit(keeper.rate())")
    project.file("sql/a.sql", "")
    if before:
        project.file(file, before)
    assert kernel.run(f"%load_ext nbdag\n{cell}").status == "ok"
    activities = {"call": {"call": "job:read", "cache": True}, "child": {"cache": True}}
    dag = {"name": "kept", "activities": activities}
    assert run(dag) == (dict.fromkeys(activities, "1"), set())
    assert run(dag)[1] == set(activities)
    after = (before or ("RATE=1" if file == ".env" else "1")).replace("1", "2")
    project.file(file, f"{after}\n\n")
    assert run(dag) == (dict.fromkeys(activities, "2"), set())


#: Modules whose `rate()` keeps what `read()` gave, in a way that only its effect shows.
CACHES = {
    "NameError": """
        def rate():
            global kept
            try: return kept
            except NameError: kept = read()
            return kept""",
    "bare except": """
        kept = {}
        def rate():
            try: value = kept["rate"]
            except: value = kept["rate"] = read()
            return value""",
    "get": """
        kept = {}
        def rate():
            if (value := kept.get(0)) is None: value = kept[0] = read()
            return value""",
    "setdefault": "kept = {}\ndef rate(): return kept.setdefault(0, read())",
    "update": "kept = {}\ndef rate():\n  if not kept: kept.update(a=read())\n  return kept['a']",
    "default": "def rate(kept=[]):\n  if not kept: kept.append(read())\n  return kept[0]",
    "attribute": "def rate():\n  if not hasattr(rate, 'it'): rate.it = read()\n  return rate.it",
    "globals": """
        def rate():
            if "kept" not in globals(): globals()["kept"] = read()
            return kept""",
    "closure": """
        def once(make):
            kept = None
            def wrapper():
                nonlocal kept
                kept = kept or make()
                return kept
            return wrapper
        rate = once(read)""",
    "singleton": """
        class One(type):
            made = {}
            def __call__(cls):
                if cls not in cls.made: cls.made[cls] = super().__call__()
                return cls.made[cls]
        class Settings(metaclass=One):
            def __init__(self): self.rate = read()
        def rate(): return Settings().rate""",
    "object": """
        class Settings:
            def __getattr__(self, name):
                if name not in vars(self).setdefault("kept", {}): self.kept[name] = read()
                return self.kept[name]
        settings = Settings()
        def rate(): return settings.rate""",
    "holder": """
        class Holder: pass
        kept = Holder()
        def rate():
            if not hasattr(kept, "rate"): kept.rate = read()
            return kept.rate""",
    "class method": """
        import functools
        class Settings:
            @classmethod
            @functools.lru_cache(maxsize=1)
            def rate(cls): return read()
        rate = Settings.rate""",
    "lazy property": """
        class Settings:
            kept = None
            @property
            def rate(it):
                if it.kept is None: it.kept = read()
                return it.kept
        settings = Settings()
        def rate(): return settings.rate""",
    "factory": """
        import functools
        class Settings:
            kept = None
            def rate(self):
                if self.kept is None: self.kept = read()
                return self.kept
        settings = functools.cache(lambda: Settings())
        def rate(): return settings().rate()""",
    "pool": """
        import concurrent.futures, functools
        @functools.cache
        def rate():
            with concurrent.futures.ThreadPoolExecutor() as pool:
                return pool.submit(read).result()""",
    "assigned": "import functools\nrate = functools.cache(read)",
    "toolz": "import toolz\n@toolz.memoize\ndef rate(): return read()",
}


@pytest.mark.parametrize("file", ["rate.yaml", "rate.csv"])
def test_any_cache_is_filled_anew_when_its_file_changes(project, run, kernel, file):
    activities = {}
    for number, (kind, source) in enumerate(CACHES.items()):
        read = f"def read(): return open({file!r}).read().strip()"
        project.file(f"keeper{number}.py", f"{read}\n{dedent(source)}")
        project.file(f"job{number}.py", f"import keeper{number} as k\ndef go(): return k.rate()")
        activities[kind] = {"call": f"job{number}:go", "cache": True}
        if file == "rate.csv":
            activities[kind]["inputs"] = [file]
    kernel.run("%load_ext nbdag")
    for rate in ("1", "22", "333"):
        project.file(file, rate)
        assert run({"name": "caches", "activities": activities})[0] == dict.fromkeys(CACHES, rate)


@pytest.mark.parametrize("kind", ["cache", "global", "dict"])
def test_a_cache_does_not_outlast_the_run_that_wrote_its_file(project, run, kernel, kind):
    write = "def write(rate): print(rate, file=open('rate.ini', 'w'))"
    project.file("job.py", f"{write}\n{KEEPERS[kind][0]}")
    kernel.run("%load_ext nbdag")
    for rate in ("1", "22", "333"):
        write = {"call": "job:write", "args": {"rate": rate}}
        read = {"call": "job:rate", "dependencies": ["write"]}
        assert run({"activities": {"write": write, "read": read}})[0]["read"] == rate


def test_no_other_process_reuses_what_an_older_cache_gave_for_new_inputs(project, run, kernel):
    project.file(
        "job.py",
        "import functools, polars\n"
        "@functools.cache\ndef table(): return polars.read_csv('a.csv')\n"
        "def total(): return table()['n'].sum()",
    )
    project.file("dag.yaml", "activities: {a: {call: 'job:total', cache: true, inputs: [a.csv]}}")
    for number in (1, 22):
        project.file("a.csv", f"n\n{number}")
        run("dag.yaml")
    assert nbdag.run(project.folder / "dag.yaml", quiet=True)["a"].exit_value == "22"


def test_a_cache_in_the_notebook_gives_no_outdated_input(project, run, kernel):
    kernel.run("""
        %load_ext nbdag
        import functools
        @functools.cache
        def cached(): return open("a.csv").read().strip()
        def by_decorator(): return cached()
        kept = None
        def by_hand():
            global kept
            if kept is None: kept = open("a.csv").read().strip()
            return kept
    """)
    first, second = (
        [{"name": "a", "call": f, "inputs": ["a.csv"]}] for f in ("by_decorator", "by_hand")
    )
    project.file("a.csv", "1")
    assert run(first)[0] == run(second)[0] == run(second)[0] == {"a": "1"}
    project.file("a.csv", "22")
    assert run(first)[0] == {"a": "22"}
    assert "did not read its input 'a.csv'" in kernel.run(f"nbdag.run({second}, check=True)").text
    kernel.run("kept = None")
    assert run(second)[0] == {"a": "22"}


def test_a_record_of_the_files_that_are_done_is_no_cache(project, run, kernel):
    project.file(
        "job.py",
        """
        import glob
        done = []
        def load():
            before = len(done)
            for file in sorted(glob.glob("*.csv")):
                if file not in done:
                    open(file).read()
                    done.append(file)
            return done[before:]
        """,
    )
    for name in ("a.csv", "b.csv"):
        project.file("a.csv", name * 2)
        project.file(name, "1")
        assert run({"activities": {"a": {"call": "job:load"}}})[0] == {"a": f'["{name}"]'}


@pytest.mark.parametrize(
    "source",
    [
        "def zone(): os.environ['TZ'] = 'UTC'\n"
        "def load():\n  last = open('state.yaml').read()\n  zone()\n"
        "  print(last, file=open('state.yaml', 'a'))",
        "if not os.path.exists('own.ini'): open('own.ini', 'w').close()\ndef load(): pass",
    ],
)
def test_a_function_is_not_repeated_for_the_settings_that_it_writes(project, source):
    project.file("state.yaml", "1")
    project.file("job.py", f"import os\n{source}")
    project.file("dag.yaml", "activities: {a: {call: 'job:load'}}")
    assert project.cli("run", "dag.yaml").returncode == 0
    assert "a reused" in project.cli("run", "dag.yaml", "--resume").stderr


def test_a_function_that_only_tallies_what_it_reads_keeps_its_variables(project, run, kernel):
    project.file(
        "job.py",
        """
        target, sizes, connection = "dev", [], None
        def choose(name):
            global target
            target = name
        def load():
            global connection
            if connection is None: connection = object()
            sizes.append(len(open("a.csv").read().strip()))
            return [target, sizes]
        """,
    )
    kernel.run("%load_ext nbdag\nimport job; job.choose('prod')")
    for text in ("1", "22"):
        project.file("a.csv", text)
        values = run({"activities": {"a": {"call": "job:load"}}})[0]
    assert values == {"a": '["prod", [1, 2]]'}


@pytest.mark.parametrize("cell", ["import config", "import config, job"])
@pytest.mark.parametrize(
    "job",
    ["AT = os.environ['REGION']\ndef read(): return AT", "def read(): return os.getenv('REGION')"],
)
def test_an_edit_to_the_module_that_set_a_variable_reaches_its_reader(
    project, run, kernel, job, cell
):
    config = "import os\nos.environ.setdefault('REGION', {!r})"
    project.file("config.py", config.format("eu"))
    project.file("job.py", f"import os\n{job}")
    kernel.run(f"%load_ext nbdag\n{cell}")
    dag = {"name": "region", "activities": {"a": {"call": "job:read"}}}
    assert run(dag)[0] == {"a": "eu"}
    assert run(dag, resume=True)[1] == {"a"}
    project.file("config.py", config.format("asia"))
    assert run(dag, resume=True) == ({"a": "asia"}, set())


def test_a_child_gets_the_edited_env_file_that_a_cell_loaded(project, run, kernel):
    project.file(".env", "RATE=1\nOLD=1\nOWN=1")
    project.notebook("child", "import os, nbdag; nbdag.exit([*map(os.getenv, names)])")
    kernel.run("%load_ext nbdag\nimport dotenv; dotenv.load_dotenv()\n%env OWN=mine")
    project.file(".env", "RATE=2\nNEW=2\nOWN=two")
    dag = {"activities": {"child": {"args": {"names": ["RATE", "OLD", "NEW", "OWN"]}}}}
    assert run(dag)[0] == {"child": '["2", null, "2", "mine"]'}


def test_a_variable_that_a_cell_sets_reaches_the_module_that_read_it(project, run, kernel):
    project.file("job.py", "import os\nAT = [os.getenv('REGION', 'eu')]\ndef read(): return AT")
    kernel.run("%load_ext nbdag")
    dag = {"activities": {"a": {"call": "job:read"}}}
    assert run(dag)[0] == {"a": '["eu"]'}
    kernel.run("import job; job.AT.append('kept')\n%env OTHER=1")
    assert run(dag)[0] == {"a": '["eu", "kept"]'}
    reply = kernel.run(f"%env REGION=us\nnbdag.run({dag!r})")
    assert "undid job.AT.append(...)" in reply.text
    assert run(dag)[0] == {"a": '["us"]'}


def test_a_variable_that_a_cell_sets_reaches_the_function_that_cached_it(project, run, kernel):
    source = "import functools, os\n@functools.cache\ndef at(): return os.getenv('REGION')"
    project.file("job.py", f"{source}\ndef read(): return at()")
    kernel.run("%load_ext nbdag")
    for region in ("eu", "us"):
        kernel.run(f"%env REGION={region}")
        assert run({"activities": {"a": {"call": "job:read"}}})[0] == {"a": region}


def test_a_variable_that_a_call_took_from_its_settings_does_not_outlast_them(project, run):
    project.file(
        "job.py",
        "import os\ndef read(): return os.environ.setdefault('AT', open('at.ini').read().strip())",
    )
    for region in ("eu", "asia"):
        project.file("at.ini", region)
        assert run({"activities": {"a": {"call": "job:read", "cache": True}}})[0] == {"a": region}


def test_a_cells_variable_outlasts_an_env_file_that_overrides_or_is_gone(project, run, kernel):
    project.file(".env", "TARGET=prod\nRATE=1")
    once = project.file("once.env", "HOST=db")
    project.notebook("child", "import os, nbdag; nbdag.exit([*map(os.getenv, names)])")
    kernel.run(
        "%load_ext nbdag\nfrom dotenv import load_dotenv\n"
        "load_dotenv('.env', override=True); load_dotenv('once.env')\n%env TARGET=dev"
    )
    once.unlink()
    project.file(".env", "TARGET=prod\nRATE=22")
    dag = {"activities": {"child": {"args": {"names": ["TARGET", "RATE", "HOST"]}}}}
    assert run(dag)[0] == {"child": '["dev", "22", "db"]'}


@pytest.mark.parametrize("file", ["a.json", "a.yaml"])
def test_a_function_that_keeps_nothing_is_not_loaded_anew(project, run, kernel, file):
    project.file(
        "job.py", f"n = 0\ndef read():\n  global n\n  n += len(open({file!r}).read())\n  return n"
    )
    kernel.run("%load_ext nbdag")
    for text in ("1", "22"):
        (project.folder / file).write_text(text)
        values = run({"activities": {"a": {"call": "job:read"}}})[0]
    assert values == {"a": "3"}


def test_a_listing_of_data_is_made_anew_but_repeats_no_work(project, run, kernel):
    project.file("data/a.csv", "")
    source = (
        "import os\nFILES = os.listdir('data')\ndef count(): return len(FILES)\ndef send(): pass"
    )
    project.file("job.py", source)
    project.notebook("child", "import job")
    activities = {"count": {"call": "job:count"}, "send": {"call": "job:send"}, "child": {}}
    dag = {"name": "listed", "activities": activities}
    assert run(dag)[0]["count"] == "1"
    project.file("data/b.csv", "")
    assert "add --rerun count." in kernel.run(f"nbdag.run({dag}, resume=True)").text
    values, reused = run(dag, resume=True, rerun="count")
    assert (values["count"], reused) == ("2", {"send", "child"})


def test_a_child_that_moves_its_watermark_is_not_repeated(project, run):
    project.file("state.yaml", "1")
    project.file("state.py", "LAST = int(open('state.yaml').read())")
    project.notebook("child", "import state\nprint(state.LAST + 10, file=open('state.yaml', 'w'))")
    dag = {"name": "watermark", "activities": {"child": {}}}
    run(dag)
    assert run(dag, resume=True)[1] == {"child"}


@with_thread_directories
def test_a_module_that_a_cell_imported_is_loaded_anew_in_the_same_folder(project, run, kernel):
    source = "import os\nHERE = os.path.exists('job.py')\ndef read(): return [HERE, {}]"
    project.file("job.py", source.format(1))
    project.file("dags/dag.yaml", "activities: {a: {call: 'job:read'}}")
    kernel.run("%load_ext nbdag\nimport job")
    project.file("job.py", source.format(2))
    assert run("dags/dag.yaml")[0] == {"a": "[true, 2]"}


@with_thread_directories
@pytest.mark.parametrize(
    "start", ["nbdag.run({}, quiet=True)", "nbdag.run([{{'name': 'a', 'path': {}}}])"]
)
def test_a_module_loads_in_its_functions_folder(project, kernel, start):
    project.file("where.txt", "caller")
    project.file("beside_caller.py", "")
    project.file("etl/where.txt", "dag")
    project.file(
        "etl/job.py", "import beside_caller\nAT = open('where.txt').read()\ndef read(): return AT"
    )
    project.file("etl/dag.yaml", "activities: {a: {call: 'job:read'}}")
    kernel.run("import nbdag, sys; path = [*sys.path]\nr = " + start.format("'etl/dag.yaml'"))
    assert "dag" in kernel.value("r['a'].exit_value")
    assert kernel.value("[open('where.txt').read().strip(), sys.path == path]") == ["caller", True]
