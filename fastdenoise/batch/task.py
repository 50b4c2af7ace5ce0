"""One file of a job, from its header to its published result."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .. import files
from ..arrays.layout import ChannelAxis
from ..contract.signature import Settings
from ..noise import NoiseModel
from . import ledger
from .treatment import Treatment

_SMALL_FRAME = 1 << 22  # up to this many pixels, files run side by side on one thread each
_large_file = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """What became of one file."""

    input: Path
    output: Path
    status: Literal["done", "skipped", "failed"]
    method: str
    seconds: float = 0.0
    noise: tuple[NoiseModel, ...] = ()  # one for each separate image in the file
    error: str | None = None


@dataclass(frozen=True)
class Task:
    treatment: Treatment
    overwrite: bool
    max_pixels: int
    channel_axis: ChannelAxis
    threads: int | None
    crowded: bool  # whether other files run beside this one

    def __call__(
        self, source: Path, target: Path, progress: Callable[[float], object] | None = None
    ) -> Outcome:
        started = time.perf_counter()
        found: list[NoiseModel] = []
        try:
            status, error = self._run(source, target, found, progress), None
        except Exception as problem:  # decoders raise all kinds on damaged files, and the job goes on
            expected = isinstance(problem, files.FileError | OSError | ValueError)
            status, error = (
                "failed",
                str(problem) if expected and str(problem) else f"{type(problem).__name__}: {problem}",
            )
        return Outcome(
            source, target, status, self.treatment.name, time.perf_counter() - started, tuple(found), error
        )

    def _run(
        self, source: Path, target: Path, found: list[NoiseModel], progress: Callable[[float], object] | None
    ) -> Literal["done", "skipped", "failed"]:
        with files.open_source(source, self.max_pixels, self.channel_axis) as opened:
            origin = {
                "input": ledger.digest(source),
                "settings": f"{self.treatment.fingerprint} {self.channel_axis}",
            }
            if target.exists():
                if ledger.is_current(target, origin):
                    return "skipped"
                if not self.overwrite:
                    raise files.FileError(
                        f"{target} exists, and was not made from this input with these settings; "
                        "pass --overwrite to replace it"
                    )
            large = any(math.prod(series.shape[-3:]) > _SMALL_FRAME for series in opened.series)
            threads = 1 if self.crowded and not large else self.threads
            with (
                _large_file if large else contextlib.nullcontext(),
                ledger.publishing(target, origin, self.overwrite) as draft,
                Settings(threads=threads).running(),
            ):
                files.save(
                    opened,
                    lambda series: self.treatment.apply(series, found, threads=threads, progress=progress),
                    draft,
                )
        return "done"
