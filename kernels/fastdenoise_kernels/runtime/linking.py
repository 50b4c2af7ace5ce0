"""Make each kernel call its own copies of the routines that it shares with others.

Numba copies a routine into each caller's library and optimises it again there. That can change which
multiplications and additions are fused, and so the rounding. All copies are exported under one name, and the
first that a process loads serves every caller. Results would then depend on the order of loading, which differs
between fresh and cached code. So the copies are made private.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        # Doing this after optimisation leaves the choice of what to inline as it was.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class SelfContained(compiler.Compiler):
    """Numba's usual pipeline, into a library that exports none of the routines that it calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
