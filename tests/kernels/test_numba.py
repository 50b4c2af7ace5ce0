"""The kernels use parts of Numba that it does not promise to keep, so only tested versions are allowed."""

import pkgutil
import tomllib
from pathlib import Path

import numba
import pytest
from packaging.requirements import Requirement

TESTED = (0, 68)
PRIVATE = {
    "caching": [
        "UserProvidedCacheLocator.from_function",
        "InTreeCacheLocator.get_cache_path",
        "UserWideCacheLocator.get_cache_path",
    ],
    "callconv": ["errcode_t", "excinfo_ptr_t", "RETCODE_OK", "CPUCallConv.return_status_propagate"],
    "codegen": ["JITCodeLibrary._optimize_final_module"],
    "compiler": ["Compiler.compile_extra", "CompileResult._reduce", "CompileResult._rebuild"],
    "compiler_lock": ["global_compiler_lock.acquire", "global_compiler_lock.release"],
    "config": ["BOUNDSCHECK", "CACHE_DIR", "DISABLE_JIT", "OPT"],
    "registry": ["cpu_target.target_context.refresh"],
    "serialize": ["dumps"],
}


@pytest.mark.parametrize("module", PRIVATE)
def test_private_names_have_not_moved(module):
    for name in PRIVATE[module]:
        pkgutil.resolve_name(f"numba.core.{module}:{name}")


def test_no_untested_minor_version_is_allowed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (allowed,) = (r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "numba")
    major, minor = TESTED
    assert numba.__version__ in allowed
    assert f"{major}.{minor}.9" in allowed
    assert f"{major}.{minor + 1}.0" not in allowed
