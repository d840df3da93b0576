"""Digest values and files. Equal ones have the same short digest in every process."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbdag.errors import NbdagError
from nbdag.limits import MB
from nbdag.run_history.cache.functions import describe_code, is_code, is_first_release
from nbdag.utils import declared_files, shortened
from nbdag.values.redaction import Secrets
from nbdag.values.typed_json import Writer

_DIGEST_BYTES = 12
_LARGEST_OBJECT = 64 * MB
_PICKLE_PROTOCOL = 5
_LARGE_FROM: dict[type, int] = {str: 10_000, bytes: 10_000, list: 50, tuple: 50, set: 50, dict: 50}
_MOST_REMEMBERED = 1_000
#: Ways to reach a service rather than data. Some of them print a complaint when pickled.
_HANDLES = ("SparkSession", "SparkContext", "DBUtils", "RemoteDbUtils", "ThreadPoolExecutor")
_SHIM_PACKAGES = ("nbdag.platforms.", "nbdag.spark.")
_LOGGERS = ("loguru.", "rich.console.", "rich.logging.", "rich.progress.")
_HANDLE_PACKAGES = ("_thread.", "threading.", "queue.", "asyncio.", *_LOGGERS, *_SHIM_PACKAGES)
_IN_MEMORY = (None, "", ":memory:")
_KEY_BYTES = 32
_COARSEST_CLOCK_SECONDS = 2  # of a file system, which gives two writes within that the same time


def digest_text(*parts: str, key: bytes = b"") -> str:
    text = "\0".join(parts).encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=_DIGEST_BYTES, key=key).hexdigest()


class Digester:
    """One run's digests. An object or a large value counts as it was when first digested."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        # By id. The value is kept so that its id is not reused.
        self._met: OrderedDict[int, tuple[object, str | None]] = OrderedDict()

    def digest(self, value: object, *, is_secret: bool = False) -> str | None:
        """Digest a value, or give None if there is no telling whether another is the same.

        A secret could be guessed from a plain digest, so one is keyed with what the store lacks.
        """
        writer = _AnyValueWriter(self, value)
        try:
            text = writer.write(value)
        except Exception:  # the user's own types may raise anything
            return None
        is_secret = is_secret or writer.holds_secret
        return digest_text(text, key=private_key() if is_secret else b"")

    def digest_once(self, value: object) -> str:
        """Digest a value that many tasks may share. Raises `ValueError` if that is impossible."""
        if id(value) in self._met:
            self._met.move_to_end(id(value))
            digest = self._met[id(value)][1]
        else:
            self._met[id(value)] = value, ""  # what it finds if it holds itself
            digest = self.digest(value) if _is_large(value) else self._pickled(value)
            self._met[id(value)] = value, digest
            if len(self._met) > _MOST_REMEMBERED:
                self._met.popitem(last=False)
        if digest is None:
            raise ValueError(f"a {type(value).__name__} cannot be compared")
        return digest

    def _pickled(self, value: object) -> str | None:
        """Digest a pickle, whose bytes go straight into the hash and are never kept or loaded."""
        sink = _HashingFile(private_key())  # an object may hold a secret unseen
        try:
            _CodeAwarePickler(sink, self).dump(value)
        except Exception:
            return None
        return sink.hash.hexdigest()


class _AnyValueWriter(Writer):
    def __init__(self, digester: Digester, root: object = None) -> None:
        super().__init__(digester.secrets)
        self._digester, self._root = digester, root
        self._code_seen: dict[int, tuple[object, int]] = {}

    def tree(self, value: Any) -> Any:
        if value is not self._root and _is_large(value):
            return ["digest", self._digester.digest_once(value)]
        return super().tree(value)

    def other(self, value: Any) -> Any:
        if _is_handle(value):
            return ["handle", type(value).__name__]
        settings = _settings_of(value)
        if settings and (digest := self._digester.digest(settings, is_secret=True)):
            return ["digest", digest]
        if not is_code(value):
            return ["digest", self._digester.digest_once(value)]
        if id(value) in self._code_seen:  # functions may call each other in a ring
            return ["seen", self._code_seen[id(value)][1]]
        self._code_seen[id(value)] = value, len(self._code_seen)
        return ["code", self.tree(describe_code(value))]


def _is_large(value: Any) -> bool:
    return type(value) in _LARGE_FROM and len(value) >= _LARGE_FROM[type(value)]


def _is_handle(value: object) -> bool:
    kind = type(value)
    return kind.__name__ in _HANDLES or f"{kind.__module__}.".startswith(_HANDLE_PACKAGES)


def _settings_of(client: Any) -> object:
    """What a known client was set up with. Its pool of connections changes as it is used."""
    match None if is_first_release.get() else (type(client).__module__, type(client).__name__):
        case "sqlalchemy.engine.base", "Engine" if client.url.database not in _IN_MEMORY:
            return str(client.url), dict(client.get_execution_options())
        case "requests.sessions", "Session":
            return dict(client.headers), client.auth, client.params, client.cookies.items()
    return None


class _CodeAwarePickler(pickle.Pickler):
    """A pickler that describes code. A name, which is all pickle keeps, survives an edit."""

    def __init__(self, file: _HashingFile, digester: Digester) -> None:
        super().__init__(file, _PICKLE_PROTOCOL)
        self._writer = _AnyValueWriter(digester)

    def reducer_override(self, part: Any) -> Any:
        if part is not _Described and (is_code(part) or _is_handle(part) or _settings_of(part)):
            return _Described, (self._writer.write(part),)
        return NotImplemented


class _Described(str):
    """The description that replaces code or a handle in a pickle."""


class _HashingFile:
    def __init__(self, key: bytes) -> None:
        self.hash = hashlib.blake2b(digest_size=_DIGEST_BYTES, key=key)
        self._size = 0

    def write(self, data: Any) -> None:
        content = pickle.PickleBuffer(data).raw()
        self._size += content.nbytes
        if self._size > _LARGEST_OBJECT:
            raise ValueError("too large to compare")
        self.hash.update(content)


class FileDigests:
    """One run's digests of files, each read once for all the tasks that find it unchanged."""

    def __init__(self, digest: Callable[[Path], str] | None = None) -> None:
        self._digest = digest or _content_digest
        self._known: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._locks: dict[Path, threading.Lock] = {}

    def of(self, file: Path) -> str:
        with self._locks.setdefault(file, threading.Lock()):
            status = file.stat()
            state = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if (known := self._known.get(file)) and known[0] == state:
                return known[1]
            is_settled = status.st_mtime < time.time() - _COARSEST_CLOCK_SECONDS
            digest = self._digest(file)
            if is_settled:
                self._known[file] = state, digest
            return digest


def digest_files(folder: Path, declared: Sequence[str], known: FileDigests | None = None) -> str:
    """Digest files, folders or glob patterns by content. Raises `NbdagError`."""
    parts: list[str] = []
    digest = known.of if known else _content_digest
    for written in declared:
        try:
            for file in declared_files(folder, written):
                parts += shortened(file, folder), digest(file)
        except (OSError, ValueError) as error:
            raise NbdagError(f"{written!r} cannot be read: {error}") from None
    return digest_text(*declared, *parts)


def _content_digest(file: Path) -> str:
    content = hashlib.sha256()
    with file.open("rb") as opened:
        while block := opened.read(MB):
            content.update(block)
    return content.hexdigest()


def private_key() -> bytes:
    """The key for digests of secrets. It stays out of the store, so none can be guessed from it."""
    if given := os.environ.get("NBDAG_KEY"):
        return hashlib.sha256(os.fsencode(given)).digest()
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return _key_in(Path(state or os.path.expanduser("~/.local/state"), "nbdag", "key"))  # noqa: PTH111


@functools.cache
def _key_in(file: Path) -> bytes:
    """The key in a file. If none can be kept there, this process has one of its own."""
    key = os.urandom(_KEY_BYTES)
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(file, "xb", opener=functools.partial(os.open, mode=0o600)) as new:
            new.write(key)
    with suppress(OSError):
        if len(kept := file.read_bytes()) == _KEY_BYTES:
            return kept
    return key
