"""Numba's disk cache, made safe against stale, damaged and unwritable files."""

import contextlib
import functools
import hashlib
import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import caching, config
from numba.core.registry import cpu_target

log = logging.getLogger("fastdenoise.compile")


@functools.cache
def _source_stamp() -> str:
    # Numba looks only at the defining file, and would miss an edit to a helper.
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class KernelCache(caching.FunctionCache):
    """One file per kernel and processor, so that processes compiling at once cannot mix up entries."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(function)
        target = repr((cpu_target.target_context.codegen().magic_tuple(), config.BOUNDSCHECK))
        stem = f"{name}-{self._impl.filename_base}-{hashlib.sha256(target.encode()).hexdigest()[:8]}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, stem, _source_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            log.info("Compiling kernels for this processor. Later runs reuse them.")
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def enable(dispatcher: Any, name: str) -> None:
    """Cache a jitted function under ``name``, unless there is no writable place for it."""
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = KernelCache(dispatcher.py_func, name)
