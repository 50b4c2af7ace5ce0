"""How kernels are compiled and launched. No other module calls ``njit``.

A kernel is a serial ``nogil`` worker that claims tiles from a queue until none is left. One bare
``prange`` driver starts it on every thread. Tiles of one launch write to disjoint memory, so the result
does not depend on who claims which.
"""

import contextlib
import functools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Concatenate, Generic, NewType, ParamSpec, TypeVar

import loky
import numba
import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils, imputils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, lower_builtin, models, register_model

from . import cache

Queue = NewType("Queue", np.ndarray)
"""The next tile to claim and the first one not to."""
_P = ParamSpec("_P")
_F = TypeVar("_F", bound=Callable[..., Any])

# No fastmath: results must not depend on what the optimiser reorders.
_FLAGS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_SECONDS_PER_BATCH = 0.2  # compiled code ignores Ctrl-C, so return to Python this often
_FIRST_TILES_PER_THREAD = 2
_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD])

threads: ContextVar[int | None] = ContextVar("threads", default=None)
"""The most threads that launches in this context may use; None for all that the process may."""
stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
"""Once this is set, work in this context ends as it does after Ctrl-C, which reaches only the main thread."""


def check_stop() -> None:
    if (event := stop.get()) is not None and event.is_set():
        raise KeyboardInterrupt


def inline(function: _F) -> _F:
    """Compile a small helper into its callers. It counts no references, so it cannot allocate or return arrays."""
    return njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_FLAGS)(function)


def routine(function: _F) -> _F:
    """Compile a helper that holds loops of its own. It cannot allocate or return arrays either."""
    return njit(forceinline=False, no_cpython_wrapper=True, _nrt=False, **_FLAGS)(function)


def allocator(function: _F) -> _F:
    """Compile a helper that builds a kernel's scratch."""
    return njit(forceinline=False, no_cpython_wrapper=True, _nrt=True, **_FLAGS)(function)


class _TicketsType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("tickets", types.int64)


@register_model(_TicketsType)
class _TicketsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _TicketsType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@intrinsic
def claim(_: Any, queue: Any) -> Any:
    """Iterate over the tiles that no other thread has taken."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return context.make_array(queue)(context, builder, args[0]).data

    return _TicketsType()(queue), emit


@lower_builtin("iternext", _TicketsType)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next_ticket(context: Any, builder: Any, sig: Any, args: Any, result: Any) -> None:
    tile = builder.atomic_rmw("add", args[0], _WORD(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", tile, builder.load(builder.gep(args[0], [_WORD(1)]))))
    result.yield_(tile)


@intrinsic
def _bind(_: Any, worker: Any, arguments: Any) -> Any:
    """Addresses of a function and of its one argument that together mean ``worker(*arguments)``."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        packet = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, args))
        task = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        task.linkage = "internal"
        body = ir.IRBuilder(task.append_basic_block())
        address, values = cgutils.unpack_tuple(body, body.load(body.inttoptr(task.args[0], packet.type)), 2)
        worker_type = context.call_conv.get_function_type(types.none, arguments.types)
        context.call_conv.call_function(
            body,
            body.inttoptr(address, worker_type.as_pointer()),
            types.none,
            arguments.types,
            cgutils.unpack_tuple(body, values, len(arguments)),
        )
        body.ret_void()
        return context.make_tuple(
            builder, sig.return_type, [builder.ptrtoint(p, _WORD) for p in (task, packet)]
        )

    return types.UniTuple(types.int64, 2)(worker, arguments), emit


@intrinsic
def _call(_: Any, task: Any, packet: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), [args[1]])
        return _WORD(1)

    return types.int64(task, packet), emit


def _drive(count: int, worker: int, arguments: tuple[Any, ...]) -> int:
    # Called by address, the worker is optimised once and not again inside each layer of the parallel loop.
    task, packet = _bind(worker, arguments)
    finished = 0  # a loop with no visible effect would be dropped
    for _ in prange(count):
        finished += _call(task, packet)
    return finished


def _openmp_is_running() -> bool:
    try:
        return bool(numba.threading_layer() == "omp")
    except ValueError:
        return False


class _Pool:
    """Numba's thread pool, which survives neither two callers (workqueue) nor a fork (OpenMP)."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.inherited = multiprocessing.parent_process() is not None and _openmp_is_running()

    def after_fork(self) -> None:
        global_compiler_lock.release()
        self.lock = threading.Lock()
        self.inherited = _openmp_is_running()

    @contextlib.contextmanager
    def borrow(self, wanted: int) -> Iterator[int]:
        """Yield how many threads the caller may use. With one it must keep away from the pool."""
        if wanted == 1 or self.inherited or not (lock := self.lock).acquire(blocking=False):
            yield 1
            return
        try:
            start_method = multiprocessing.get_start_method(allow_none=True)
            before = numba.get_num_threads()
            if start_method is None:  # starting the pool fixed it
                multiprocessing.set_start_method(None, force=True)
            count = min(wanted, numba.config.NUMBA_NUM_THREADS if threads.get() else before)
            numba.set_num_threads(count)
            try:
                yield count
            finally:
                numba.set_num_threads(before)
        finally:
            lock.release()


_pool = _Pool()
allowed_cpus = functools.cache(loky.cpu_count)  # unlike Numba's count, it heeds a container's quota
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_pool.after_fork,
    )


def thread_limit() -> int:
    return threads.get() or allowed_cpus()


class kernel(Generic[_P]):
    """Turn ``worker(queue, *arguments)`` into ``launch(tile_count, *arguments)``.

    The first launch fixes the argument types: one signature keeps the cache safe and loads predictable.
    """

    def __init__(self, worker: Callable[Concatenate[Queue, _P], None]) -> None:
        self.function = worker
        self.__doc__ = worker.__doc__

    def _compile(self, function: Any, signature: tuple[Any, ...], **flags: bool) -> Any:
        dispatcher = njit(nogil=True, forceinline=False, **flags, **_FLAGS)(function)
        cache.enable(dispatcher, f"{self.function.__module__}.{self.function.__name__}")
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    _worker: Any = None
    _driver: Any = None
    _address = 0

    def _run(self, count: int, arguments: tuple[Any, ...]) -> None:
        if self._worker is None:
            self._worker = self._compile(self.function, tuple(map(numba.typeof, arguments)))
        if count > 1:
            if self._driver is None:
                (compiled,) = self._worker.overloads.values()
                self._address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
                signature = (types.int64, types.int64, types.Tuple(compiled.signature.args))
                self._driver = self._compile(_drive, signature, parallel=True)
            self._driver(count, self._address, arguments)
        queue = arguments[0]
        if queue[0] < queue[1]:  # one thread, or every thread failed to allocate: this call raises that
            self._worker(*arguments)

    def __call__(self, tiles: int, /, *arguments: _P.args, **_: _P.kwargs) -> None:
        with _pool.borrow(max(1, min(thread_limit(), tiles))) as count:
            done, batch = 0, _FIRST_TILES_PER_THREAD * count
            while done < tiles:
                check_stop()
                end = tiles if tiles - done < 2 * batch else done + batch
                started = time.perf_counter()
                self._run(count, (np.array([done, end], np.int64), *arguments))
                rate = (end - done) / max(time.perf_counter() - started, 1e-6)
                done, batch = end, max(count, int(rate * _SECONDS_PER_BATCH))
