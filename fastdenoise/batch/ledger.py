"""Atomic outputs, and the records that let a rerun know which of them are its own."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

FOLDER = ".fastdenoise"
_VERSION = 1


def _files(path: Path) -> list[Path]:
    return sorted(part for part in path.rglob("*") if part.is_file()) if path.is_dir() else [path]


def digest(path: Path) -> str:
    """Of a file's content, or of a folder's names and contents."""
    total = hashlib.sha256()
    for part in _files(path):
        with part.open("rb") as file:
            total.update(os.fsencode(part.relative_to(path)) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _key(target: Path) -> str:
    return hashlib.sha256(os.fsencode(target.name)).hexdigest()[:32]


def _record(target: Path) -> Path:
    return target.parent / FOLDER / f"{_key(target)}.json"


def _entry(origin: dict[str, str], result: Path) -> str:
    return json.dumps({"version": _VERSION, **origin, "output": digest(result)}, sort_keys=True)


def is_current(target: Path, origin: dict[str, str]) -> bool:
    """Whether ``target`` is, unchanged, what a job with this origin wrote."""
    return _record(target).is_file() and _record(target).read_bytes() == _entry(origin, target).encode()


def sweep(targets: Iterable[Path]) -> None:
    """Remove what a killed job left of these outputs."""
    targets = list(targets)
    keys = {(target.parent, _key(target)) for target in targets}
    for folder in {target.parent for target in targets}:
        for leftover in (folder / FOLDER).glob("*.partial"):
            if (folder, leftover.name.partition("-")[0]) in keys:
                shutil.rmtree(leftover, ignore_errors=True)


@contextlib.contextmanager
def publishing(target: Path, origin: dict[str, str], overwrite: bool) -> Iterator[Path]:
    """Yield a path to write. If all goes well, it then becomes ``target`` in one step."""
    (target.parent / FOLDER).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f"{_key(target)}-", target.parent / FOLDER) as folder:
        yield (draft := Path(folder, f"draft{target.suffix}"))
        for part in _files(draft):
            with part.open("rb+") as file:
                os.fsync(file.fileno())
        if target.exists() and not overwrite:
            raise FileExistsError(f"{target} appeared while it was being made")
        # The record goes first: alone it is harmless, but an output without it would block a rerun.
        _record(target).write_text(_entry(origin, draft))
        if target.is_dir() and draft.is_dir():
            target.rename(Path(folder, "replaced"))
        draft.replace(target)
