"""Keep the files that an attempt loaded in its fingerprint, and compare them with those of now."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from nbdag.model.backend import Doubt
from nbdag.model.results import Fingerprint
from nbdag.model.snapshot import RunSnapshot
from nbdag.run_history.cache.digests import FileDigests, digest_text
from nbdag.run_history.cache.function_states import Change
from nbdag.runtime.digests import (
    ABSENT,
    OLDER_POOL,
    QUERY,
    STAMP,
    THIS_PROCESS,
    TOP_LEVEL,
    UNKNOWN,
    LoadedFile,
    file_digest,
)


class LoadedFiles:
    """One run's view of the project's files. Paths are kept from `folder`, so that it can move."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests = FileDigests(lambda file: file_digest(str(file)))

    def kept_in(self, fingerprint: Fingerprint, loaded: Iterable[LoadedFile]) -> Fingerprint:
        files = tuple(sorted((self._relative(file), digest) for file, digest in loaded))
        return structs.replace(fingerprint, loaded=_digest(files), files=files)

    def of(self, fingerprint: Fingerprint) -> list[LoadedFile]:
        return [(os.path.normpath(self._folder / f), digest) for f, digest in fingerprint.files]

    def why_changed(self, then: Fingerprint, skipped: tuple[str, ...] = ()) -> str | None:
        if then.loaded != _digest(then.files):
            return "the files that it loaded were not recorded"
        for (name, _), (file, digest) in zip(then.files, self.of(then), strict=True):
            if name.endswith(skipped):
                continue
            if name.endswith(OLDER_POOL):
                return "it used a process pool or cluster that its run did not start"
            if digest == UNKNOWN:
                return f"{name!r}, which it loaded, cannot be compared"
            if name.endswith(THIS_PROCESS) and digest != file_digest(file):
                return "it ran in another process, which had reloaded its modules"
            if digest != self._digest_now(file):
                return f"{name!r}, which it loads, changed"
        return None

    def doubt_about(
        self,
        then: Fingerprint,
        now: Fingerprint,
        runs: Sequence[RunSnapshot],
        change: Change | None,
    ) -> Doubt | None:
        """Why nbdag cannot tell a change to a success from the state that its own run has left."""
        if doubt := self.moved_state(then, runs):
            return doubt
        if then.code is None:
            return Doubt((change and change.doubt) or "its code cannot be compared")
        if has_query(then.files) and (then.code != now.code or self.why_changed(then)):
            return Doubt(
                "a module runs a query as it loads, and its answer or the code has changed"
            )
        unclear = THIS_PROCESS, OLDER_POOL
        if not change or change.is_edited or self.why_changed(then, (TOP_LEVEL, *unclear)):
            return None
        if self.why_changed(then, unclear):
            return Doubt("a module has been edited outside the function that was called")
        if reason := self.why_changed(then):
            return Doubt(reason)
        return Doubt(change.doubt) if change.doubt else None

    def moved_state(self, then: Fingerprint, runs: Sequence[RunSnapshot]) -> Doubt | None:
        if not (moved := self.changed_during(runs, then.files)):
            return None
        return Doubt(
            f"{moved[0]} changed during that run, after a module had read it",
            advice="If the rest of the run needs the old watermark, put that back first.",
        )

    def changed_during(self, runs: Sequence[RunSnapshot], files: Iterable[LoadedFile]) -> list[str]:
        """The files that modules keep, which last changed while one of these runs went on."""
        found = []
        for name, stamp in files:
            file = os.path.normpath(self._folder / name)
            if name.endswith(STAMP) and self._digest_now(file) not in (stamp, ABSENT):
                time = Path(file.removesuffix(STAMP)).stat().st_mtime
                if any((run.started or math.inf) <= time <= _last_alive(run) for run in runs):
                    found.append(name.removesuffix(STAMP))
        return found

    def _digest_now(self, file: str) -> str:
        """Digest a file once for all items, and again if an activity upstream rewrites it."""
        try:
            return self._digests.of(Path(file))
        except (OSError, ValueError):
            return file_digest(file)

    def _relative(self, file: str) -> str:
        with suppress(ValueError):  # on another drive
            file = os.path.relpath(file, self._folder)
        return Path(file).as_posix()


def has_query(files: Iterable[LoadedFile]) -> bool:
    return any(name.endswith(QUERY) for name, _ in files)


def _last_alive(run: RunSnapshot) -> float:
    """For one that was killed, that is when it last wrote to its folder."""
    return run.ended or max((file.stat().st_mtime for file in run.folder.iterdir()), default=0)


def _digest(files: tuple[LoadedFile, ...]) -> str:
    return digest_text(*(part for file in files for part in file)) if files else ""
