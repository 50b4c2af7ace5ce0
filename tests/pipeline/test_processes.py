"""These failures are signals and stale files, so each case runs in a process of its own."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest

import fastdenoise as fd
import fastdenoise_kernels as kernels
from tests.images import grey, noisy

IMAGE = "import numpy as np\nimage = np.random.default_rng(0).normal(size=(130, 150))\n"
# The smallest kernel stands for all in the tests of the cache.
FILL = """
import logging, sys, numpy as np
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
from fastdenoise_kernels import regions
state = np.array([1, 0, 0, 0], np.uint8)
regions.grow_fill(1, state, np.array([[1, 0, 1, 0], [1, 1, 0, 0]], bool), 2)
print(state)
"""
OLD, NEW = "[2 2 2 2]\n", "[5 5 5 5]\n"  # what it prints before and after `upgrade`


def start(code, stdin=None, **environment):
    command = [sys.executable, "-W", "ignore", "-c", code]
    return subprocess.Popen(
        command, env=os.environ | environment, stdin=stdin, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0
    return output


def python(code, **environment):
    return finish(start(code, **environment))


def test_import_leaves_numba_alone():
    assert (
        python("import sys, fastdenoise as fd; list(fd.METHODS); print('numba' in sys.modules)") == "False\n"
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_and_forks(layer):
    code = """
        import multiprocessing, os
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        import fastdenoise as fd
        def work(_):
            return fd.bm3d(image, 1, threads=2)
        environment = dict(os.environ)
        expected = work(0)
        assert multiprocessing.get_start_method(allow_none=True) is None and environment == os.environ
        for pool in ThreadPoolExecutor(4), ProcessPoolExecutor(2, multiprocessing.get_context("fork")):
            with pool:
                print(all(np.array_equal(result, expected) for result in pool.map(work, range(12))))
    """
    assert python(IMAGE + textwrap.dedent(code), NUMBA_THREADING_LAYER=layer) == "True\nTrue\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_may_import_first():
    code = """
        import multiprocessing, numba
        from concurrent.futures import ProcessPoolExecutor
        numba.get_num_threads()
        def work():
            import fastdenoise as fd
            return fd.bm3d(image, 1, threads=2).shape
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            print(pool.submit(work).result())
    """
    assert python(IMAGE + textwrap.dedent(code)) == "(130, 150)\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_one_cpu_starts_no_pool():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import fastdenoise as fd, numba, pytest
        fd.denoise(image)
        print(pytest.raises(ValueError, numba.threading_layer).value)
    """
    assert "not initialized" in python(IMAGE + textwrap.dedent(code))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_a_call_midway():
    code = """
        import fastdenoise as fd
        fd.bm3d(image, 1)
        large, done = np.tile(image, (20, 20)), [0]
        try:
            print(flush=True)
            fd.bm3d(large, 1, step=1, search_radius=32, progress=done.append)
        except KeyboardInterrupt:
            print(done[-1] < 0.5)
    """
    process = start(IMAGE + textwrap.dedent(code))
    process.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "True\n"


def test_repeated_calls_neither_compile_nor_grow():
    image = noisy(grey(32, 32))
    fd.denoise(image, 30)
    tracemalloc.start()
    with numba.core.event.install_recorder("numba:compile") as compiles:
        held = []
        for sigmas in np.linspace(30, 1, 300).reshape(2, -1):
            for sigma in sigmas:
                fd.denoise(image, sigma)
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert not compiles.buffer
    assert held[1] - held[0] < 100_000


@pytest.fixture
def install(tmp_path):
    """A private copy of the kernels, and the environment that selects it."""
    package = tmp_path / "fastdenoise_kernels"
    shutil.copytree(Path(kernels.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    return package, {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}


def upgrade(package):
    """Change the value of ``regions.FILL``, which leaves the kernel's bytecode as it was."""
    source = package / "regions.py"
    source.write_text(source.read_text().replace("= range(5)", "= 0, 1, 5, 3, 4"))


def test_the_cache_survives_races_damage_and_edits(install):
    package, environment = install
    for process in [start(FILL, **environment) for _ in range(8)]:
        assert finish(process).endswith(OLD)
    assert python(FILL, **environment) == OLD
    (entry,) = package.rglob("*.nbc")
    content = entry.read_bytes()
    for damaged in (b"", content.replace(b"grow_fill", b"grow_fell")):
        entry.write_bytes(damaged)
        assert "Compiling" in python(FILL, **environment)
    assert python(FILL, **environment) == OLD
    with (package / "simd" / "ops.py").open("a") as helper:
        helper.write("# edited\n")
    assert "Compiling" in python(FILL, **environment)


def test_another_numba_compiles_again(install):
    _, environment = install
    python(FILL, **environment)
    assert "Compiling" in python("import numba; numba.__version__ += '.1'" + FILL, **environment)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_after_an_upgrade_leaves_no_old_code_in_use(install):
    package, environment = install
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    assert python(FILL, **environment).endswith(OLD)
    before = {path: path.read_bytes() for path in package.glob("__pycache__/*")}
    upgrade(package)
    # There is room for a small file, such as an index, but not for machine code.
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert python(full + FILL, **environment).endswith(NEW)
    after = {path: path.read_bytes() for path in package.glob("__pycache__/*")}
    assert python(FILL, **environment).endswith(NEW)
    assert after == before


def test_a_process_that_outlives_an_upgrade_saves_no_old_code(install):
    package, environment = install
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    code = "from fastdenoise_kernels import regions; print(flush=True); input()" + FILL
    process = start(code, stdin=subprocess.PIPE, **environment)
    process.stdout.readline()
    upgrade(package)
    assert process.communicate("\n", timeout=600)[0].endswith(OLD)
    assert not list(package.rglob("*.nbc"))
    assert python(FILL, **environment).endswith(NEW)


def read_only(folder):
    """Code that makes a folder refuse changes as a read-only mount does. Permissions would not stop root."""
    return textwrap.dedent(f"""
        import errno, os, sys
        def refuse(event, details):
            opens_to_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
            if opens_to_write or event in ("os.mkdir", "os.rename", "os.remove"):
                if str(details[0]).startswith({str(folder)!r}):
                    raise OSError(errno.EROFS, "Read-only file system")
        sys.addaudithook(refuse)
    """)


@pytest.mark.parametrize(
    ("warmed", "later"),
    [("", ""), ("image/cache", "image/cache"), ("", "scratch")],
    ids=["__pycache__", "NUMBA_CACHE_DIR", "__pycache__ beside an empty NUMBA_CACHE_DIR"],
)
def test_a_read_only_cache_is_used(install, tmp_path, warmed, later):
    package, environment = install
    environment |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    python(FILL, **environment | {"NUMBA_CACHE_DIR": warmed and str(tmp_path / warmed)})
    for source in package.rglob("*.py"):  # copying an image does not keep exact times
        os.utime(source, (1e9, 1e9))
    environment["NUMBA_CACHE_DIR"] = later and str(tmp_path / later)
    code = read_only(package) + read_only(tmp_path / "image") + FILL
    assert python(code, **environment) == OLD
    # Once it is out of date, the next folder that can be written takes over.
    upgrade(package)
    assert "Compiling" in python(code, **environment)
    assert python(code, **environment) == NEW


def test_a_new_cache_folder_is_filled_for_any_user(install, tmp_path):
    _, environment = install
    python(FILL, **environment)
    python(FILL, **environment | {"NUMBA_CACHE_DIR": str(tmp_path / "new")})
    (entry,) = (tmp_path / "new").rglob("*.nbc")
    (ordinary := tmp_path / "ordinary").touch()
    assert entry.stat().st_mode == ordinary.stat().st_mode


def test_nowhere_to_cache(install):
    package, environment = install
    blocked = package / "__pycache__"
    blocked.touch()  # a file in a folder's place stops even root
    assert python(FILL, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), **environment).endswith(OLD)
    assert not list(package.parent.rglob("*.nbc"))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_compiled_and_cached_kernels_give_the_same_bits(tmp_path):
    # The copies of the low-rank routines round differently when they are optimised for AVX-512. Only the
    # optimiser is told to assume it, so the machine code still runs on this processor.
    code = """
        import hashlib, logging, sys, llvmlite.binding, numpy as np
        from numba.core.registry import cpu_target
        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        codegen, target = cpu_target.target_context.codegen(), llvmlite.binding.Target.from_default_triple()
        codegen._tm = target.create_target_machine("znver5", opt=3, jit=True)
        from fastdenoise.engines.algebra import eigh
        factors = np.random.default_rng(0).normal(size=(8, 40, 60))
        print(hashlib.sha256(eigh(factors @ factors.swapaxes(1, 2))[1]).hexdigest())
    """
    compiled, cached = (python(textwrap.dedent(code), NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    notice, result = compiled.splitlines()
    assert "Compiling" in notice
    assert cached.splitlines() == [result]


def test_disabling_the_jit_is_named_in_the_error():
    code = """
        import fastdenoise as fd, fastdenoise_kernels as kernels, pytest
        for name in kernels.__all__:
            getattr(kernels, name)
        for threads in (1, 2):
            pytest.raises(RuntimeError, fd.denoise, image, threads=threads).match("NUMBA_DISABLE_JIT")
    """
    python(IMAGE + textwrap.dedent(code), NUMBA_DISABLE_JIT="1")
