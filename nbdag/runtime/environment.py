"""The environment variables that modules and `.env` files set, which would outlast an edit."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from nbdag.runtime import caches, call_threads, digests, loaded, registrations, settings_files
from nbdag.runtime.working_directory import visiting

_SETTERS = ("nbdag", "os", "collections.abc", "_collections_abc", "dotenv", "environ")
_GETTERS = ("nbdag.runtime.load_hooks", "os", "collections.abc", "_collections_abc", "decouple")
_MOST_USES = 1_000
_ENV_MAGIC = str(Path("IPython/core/magics/osm.py"))
#: These take whichever variables there are, so a module that uses one is a user of `_ANY`.
_SETTINGS_LIBRARIES, _ANY = ("pydantic_settings", "dynaconf"), ""


class _Variable(NamedTuple):
    value: str
    earlier: str | None
    setter: str  # the file of the code that set it


#: The environment variables that each module's file set when it last ran.
_variables: dict[str, dict[str, _Variable]] = {}
_outdated: dict[str, dict[str, _Variable]] = {}  # those of modules that have been edited since
_from_settings: dict[frozenset[digests.LoadedFile], dict[str, _Variable]] = {}
#: The files of the modules that keep each variable, which they read as they loaded or cached it.
_users: dict[str, set[str]] = {}
#: How often each was read since a module last loaded or a run began. A loop is not followed.
uses_seen: dict[str, int] = {}
#: Those for which the user has changed such a variable since.
outdated_users: set[str] = set()


class _Setter(NamedTuple):
    module: str
    file: str


#: By variable, the module that set it as the user imported that. To read one is to use that module.
_set_up_by: dict[str, _Setter] = {}
#: By a module's file, those that it used in this way as it loaded.
implied_imports: dict[str, set[str]] = {}


class _DotenvLoad(NamedTuple):
    dotenv: Any  # as it was before it read its file
    stamp: str
    variables: dict[str, _Variable]


_dotenv_loads: list[_DotenvLoad] = []


def note_use(environment: object, name: str) -> None:
    """Note a variable that a module reads as it loads or to cache it, or that another has set."""
    setter = _set_up_by.get(name)
    calls = [c for c in call_threads.watches() if name not in c.variables_read] if setter else []
    if uses_seen.get(name, 0) > _MOST_USES and not calls:
        return
    reader = loaded.first_frame_outside(_GETTERS, sys._getframe(1))
    takes_any = str(reader.f_globals.get("__name__")).startswith(_SETTINGS_LIBRARIES)
    is_own = not loaded.is_installed(reader.f_code.co_filename)
    if not (is_own or takes_any):
        return
    uses_seen[name] = uses_seen.get(name, 0) + is_own
    users = _users.setdefault(name if is_own else _ANY, set())
    if file := loaded.loading_file():
        users.add(file)
    else:
        caches.when_kept(caches.own_functions(), name, lambda: users.update)
    if setter and setter.file != file:
        if file:
            implied_imports.setdefault(file, set()).add(setter.module)
        for call in calls:
            call.variables_read.add(name)
        is_wanted = calls or (file and call_threads.is_in_call())
        if is_wanted and os.path.exists(setter.file) and not _is_shadowed(setter):
            __import__(setter.module)  # so it is recorded, and loaded anew after an edit


def _is_shadowed(setter: _Setter) -> bool:
    """Whether the DAG's folder has another module of that name."""
    spec = PathFinder.find_spec(setter.module.partition(".")[0], call_threads.call_folders())
    return bool(spec and spec.origin and Path(spec.origin).parent not in Path(setter.file).parents)


def _outdate_users(name: str) -> None:
    outdated_users.update(_users.pop(name, ()), _users.pop(_ANY, ()))


def note_variable(environment: object, name: str, value: str) -> None:
    """Note a variable that a module sets as it loads, or that a call takes from its settings."""
    if environment is not os.environ:
        return
    setter = loaded.first_frame_outside(_SETTERS, sys._getframe()).f_code.co_filename
    if not (loaded.loading_file() or loaded.is_installed(setter)):
        for call in call_threads.watches():
            call.variables_set.add(name)
    if file := loaded.loading_file():
        own = _variables.setdefault(file, {})
        _note_setter(name, file)
    elif call_threads.is_in_call() and (sources := _settings_read_by(setter)):
        loaded.add(sources)
        own = _from_settings.setdefault(sources, {})
    else:
        is_cell = not loaded.is_installed(setter) or setter.endswith(_ENV_MAGIC)
        if is_cell and not call_threads.is_in_call() and value != os.getenv(name):
            _set_up_by.pop(name, None)
            _outdate_users(name)
        return
    own[name] = _Variable(value, own[name].earlier if name in own else os.getenv(name), setter)


def _note_setter(name: str, file: str) -> None:
    module = getattr(loaded.module_frame(), "f_globals", {}).get("__name__")
    if file in loaded.imported_in and module in sys.modules:
        _set_up_by[name] = _Setter(module, file)


def _settings_read_by(file: str) -> frozenset[digests.LoadedFile]:
    calls = [] if loaded.is_installed(file) else call_threads.waiting_calls()[-1:]
    read = [each for call in calls for each in call.settings_read.copy()]
    kept = loaded.below(file)
    read += (each for each in kept if digests.ENV_FILE.search(each[0].removesuffix(digests.STAMP)))
    return frozenset(read)


def follow_dotenv(module: Any) -> None:
    """Remember what python-dotenv sets, since it never replaces that when its file changes."""
    load = module.DotEnv.set_as_environment_variables

    @functools.wraps(load)
    def load_and_note(dotenv: Any) -> Any:
        unread, earlier = copy.copy(dotenv), dict(os.environ)
        result = load(dotenv)
        if dotenv.dotenv_path:
            unread.dotenv_path = os.path.abspath(dotenv.dotenv_path)  # noqa: PTH100
            if not os.path.exists(unread.dotenv_path):
                settings_files.note_read(unread.dotenv_path)
            changed = ((n, v) for n, v in dict(os.environ).items() if earlier.get(n) != v)
            if variables := {n: _Variable(v, earlier.get(n), "") for n, v in changed}:
                _dotenv_loads.append(_DotenvLoad(unread, _stamp_of(unread), variables))
        elif dotenv.stream is None:  # it has searched upwards from its caller, in vain
            caller = Path(loaded.first_frame_outside(_SETTERS, sys._getframe()).f_code.co_filename)
            for folder in (Path.cwd(), *caller.parents[:3]):
                settings_files.note_read(str(folder / ".env"))
        return result

    module.DotEnv.set_as_environment_variables = load_and_note


def _stamp_of(dotenv: Any) -> str:
    return digests.file_digest(dotenv.dotenv_path + digests.STAMP)


def reload_env_files() -> None:
    """Take up edits to the `.env` files whose variables children and functions would inherit."""
    # A file that is gone was perhaps meant to be read only once.
    loads = [load for load in _dotenv_loads if _stamp_of(load.dotenv) != digests.ABSENT]
    if all(load.stamp == _stamp_of(load.dotenv) for load in loads):
        return
    _dotenv_loads.clear()
    earlier, in_effect, changed_since = dict(os.environ), [], set[str]()
    for load in reversed(loads):
        if undone := _unset(load.variables):
            in_effect.append(load.dotenv)
            changed_since |= load.variables.keys() - undone.keys()
    for dotenv in reversed(in_effect):
        dotenv.set_as_environment_variables()
    for name in changed_since & earlier.keys():
        _put(name, earlier[name])
    for name, _ in earlier.items() ^ os.environ.items():
        _outdate_users(name)
    for own in (*_variables.values(), *_from_settings.values()):
        for name, variable in own.items():
            if variable.value == earlier.get(name) and name in os.environ:
                own[name] = variable._replace(value=os.environ[name])


def outdate_variables(files: set[str]) -> None:
    """Those from a call are unset only with an edit to their file, as a resume then repeats it."""
    uses_seen.clear()
    outdated_users.difference_update(files)
    if files and hasattr(config := getattr(sys.modules.get("decouple"), "config", None), "config"):
        # Or python-decouple would read its file only once.
        config.config = None  # type: ignore[union-attr]
    for file in files:
        _outdated.setdefault(file, {}).update(_variables.pop(file, {}))
    for sources in list(_from_settings):
        if any(digests.file_digest(file) != digest for file, digest in sources):
            _unset(_from_settings.pop(sources))


def _unset(variables: dict[str, _Variable]) -> dict[str, _Variable]:
    """Undo those that nothing has changed since, and return them."""
    undone = {name: each for name, each in variables.items() if os.getenv(name) == each.value}
    for name, variable in undone.items():
        _put(name, variable.earlier)
    return undone


def undoing_earlier_load(run: Callable[[Any, ModuleType], None]) -> Any:
    """Wrap `exec_module`, since `setdefault` and `load_dotenv` would keep an earlier value."""

    def exec_module(loader: Any, module: ModuleType) -> None:
        file = loaded.project_file(module) or ""
        registrations.undo_for(file)
        undone = _unset(_outdated.pop(file, {}))
        try:
            with visiting(loaded.imported_in.get(file)):  # so that it reads the same files again
                run(loader, module)
        finally:
            for name, variable in undone.items():
                own = _variables.setdefault(file, {})
                # An unedited helper or a library may set it only once.
                if name not in own and variable.setter not in loaded.reloaded:
                    _put(name, variable.value)
                    own[name] = variable

    return exec_module


def _put(name: str, value: str | None) -> None:
    """Set a variable, unseen by `note_variable`."""
    if value is None:
        del os.environ[name]
    else:
        inspect.unwrap(type(os.environ).__setitem__)(os.environ, name, value)
