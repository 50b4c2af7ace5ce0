"""The one ``prange`` loop: it runs a compiled worker on several threads, and raises what any of them raised."""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import prange, types
from numba.core import callconv, cgutils
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD])
# What a compiled function hands back when it raises: a status code, and a pointer to the exception.
_FAILURE = ir.LiteralStructType([callconv.errcode_t, callconv.excinfo_ptr_t])


def _record_first(builder: Any, failure: Any, status: Any) -> None:
    """Keep a status in ``failure`` unless another thread has put its own there."""
    code, exception = (cgutils.gep_inbounds(builder, failure, 0, field) for field in range(2))
    exchange = builder.cmpxchg(code, callconv.RETCODE_OK, status.code, "monotonic")
    with builder.if_then(builder.extract_value(exchange, 1)):
        builder.store(status.excinfoptr, exception)


@intrinsic
def _bind(_: Any, worker: Any, arguments: Any) -> Any:
    """Package the call ``worker(*arguments)`` as three addresses: a function, its one argument, and the record in
    which it leaves any exception."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        failure = cgutils.alloca_once_value(builder, _FAILURE(None))
        packet = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [*args, failure]))
        task = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        task.linkage = "internal"
        body = ir.IRBuilder(task.append_basic_block())
        address, values, record = cgutils.unpack_tuple(
            body, body.load(body.inttoptr(task.args[0], packet.type))
        )
        worker_type = context.call_conv.get_function_type(types.none, arguments.types)
        status, _ = context.call_conv.call_function(
            body,
            body.inttoptr(address, worker_type.as_pointer()),
            types.none,
            arguments.types,
            cgutils.unpack_tuple(body, values, len(arguments)),
        )
        with body.if_then(status.is_error, likely=False):
            _record_first(body, record, status)
        body.ret_void()
        return context.make_tuple(
            builder, sig.return_type, [builder.ptrtoint(p, _WORD) for p in (task, packet, failure)]
        )

    return types.UniTuple(types.int64, 3)(worker, arguments), emit


@intrinsic
def _call(_: Any, task: Any, packet: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), [args[1]])
        return _WORD(1)

    return types.int64(task, packet), emit


@intrinsic
def _raise_recorded(_: Any, failure: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        record = builder.load(builder.inttoptr(args[0], _FAILURE.as_pointer()))
        code, exception = cgutils.unpack_tuple(builder, record)
        with builder.if_then(builder.icmp_signed("!=", code, callconv.RETCODE_OK), likely=False):
            status = SimpleNamespace(code=code, excinfoptr=exception)
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(failure), emit


def drive(count: int, worker: int, arguments: tuple[Any, ...]) -> int:
    """Run the compiled function at address ``worker`` on ``count`` threads."""
    # Called by address, the worker is optimised once and not again inside each layer of the parallel loop.
    task, packet, failure = _bind(worker, arguments)
    finished = 0  # a loop with no visible effect would be dropped
    for _ in prange(count):
        finished += _call(task, packet)
    if finished:  # using the loop's result stops Numba from moving this ahead of the loop
        _raise_recorded(failure)
    return finished
