"""The command line's grammar. Methods' options come from their signatures."""

import argparse
import contextlib
import inspect
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..boosting import BOOSTERS
from ..files.source import MAX_PIXELS
from ..methods import METHODS
from ..noise import KINDS, NoiseModel
from ..pipeline.settings import Shared
from ..presets import QUALITIES

BOOST_PREFIX = "boost_"
_NOT_OPTIONS = {"image", "sigma", "pilot", "denoiser", *Shared.__annotations__}


def own_options(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {name: p for name, p in inspect.signature(function).parameters.items() if name not in _NOT_OPTIONS}


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option_value(text: str) -> Any:
    """A number, the arrays in a NumPy file, or a word."""
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    if not text.endswith((".npy", ".npz")):
        return text
    try:
        return np.load(text) if text.endswith(".npy") else dict(np.load(text))
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def sigma_value(text: str) -> Any:
    return option_value(text) if text.endswith(".npy") else numbers(text)


def numbers(text: str) -> float | list[float]:
    values = [float(part) for part in text.split(",")]
    return values[0] if len(values) == 1 else values


def names(text: str) -> list[str]:
    return text.split(",")


def axis(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


def _add_options(group: Any, functions: Mapping[str, Callable[..., Any]], prefix: str = "") -> None:
    users: dict[str, list[str]] = {}
    switches = set()
    for owner, function in functions.items():
        for name, parameter in own_options(function).items():
            users.setdefault(name, []).append(owner)
            switches |= {name} if isinstance(parameter.default, bool) else set()
    for name, owners in sorted(users.items()):
        kind = (
            {"action": argparse.BooleanOptionalAction}
            if name in switches
            else {"type": option_value, "metavar": "VALUE"}
        )
        group.add_argument(as_flag(prefix + name), help=f"for {', '.join(owners)}", **kind)


def _add_noise(group: Any) -> None:
    group.add_argument(
        "--sigma", type=sigma_value, help="its standard deviation, or an NPY file with a map of that"
    )
    group.add_argument(
        "--noise", choices=KINDS, metavar="KIND", help=f"estimate within a kind: {', '.join(KINDS)}"
    )
    group.add_argument("--gain", type=numbers, help="of a calibrated sensor: the pixel value of one photon")
    group.add_argument("--read-noise", type=numbers, help="its standard deviation in the dark (default: 0)")
    group.add_argument("--offset", type=numbers, help="its mean in the dark (default: 0)")
    group.add_argument("--looks", type=numbers, help="of speckle")


def take_noise(given: dict[str, Any]) -> None:
    """Turn the parsed flags that state a model into one, under the key ``noise``."""
    sensor = {name: given.pop(name) for name in ("gain", "read_noise", "offset") if name in given}
    kind = given.get("noise")
    if sensor:
        if "gain" not in sensor:
            raise ValueError(f"{as_flag(min(sensor))} needs --gain")
        flag, implied, model = "--gain", "poisson-gaussian", NoiseModel.poisson_gaussian(**sensor)
    elif "looks" in given:
        flag, implied, model = "--looks", "speckle", NoiseModel.speckle(given.pop("looks"))
    elif "sigma" in given and kind in ("white", "rician"):
        flag, implied, model = "--sigma", kind, getattr(NoiseModel, kind)(given.pop("sigma"))
    else:
        return
    if kind not in (None, implied) or "sigma" in given or "looks" in given:
        raise ValueError(f"{flag} states {implied} noise, and another flag states a different one")
    given["noise"] = model


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastdenoise", description="Fast classical image denoising.")
    parser.add_argument("--version", action="version", version=metadata.version("fastdenoise"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    run = command("run", "denoise files, folders and patterns")
    run.add_argument("inputs", nargs="+", metavar="INPUT")
    run.add_argument("-o", "--output", required=True, help="a folder, or for one input a file")
    compare = command("compare", "write one contact sheet of several methods")
    compare.add_argument("image", type=Path)
    compare.add_argument(
        "-o", "--output", type=Path, help="a picture to create (default: IMAGE-compare.png here)"
    )
    compare.add_argument(
        "--methods", nargs="+", choices=[*QUALITIES, *METHODS], metavar="NAME", help="methods and qualities"
    )
    compare.add_argument("--reference", type=Path, help="the clean image, for PSNR and SSIM")
    compare.add_argument(
        "--bound", action="store_true", help="also show the denoising bound; needs --reference"
    )
    inspection = command("inspect", "show what the default call would do to a file, and why")
    inspection.add_argument("image", type=Path, metavar="FILE")
    inspection.add_argument(
        "-o", "--output", type=Path, help="a picture to create (default: FILE-inspect.png here)"
    )
    for sub in (run, compare, inspection):
        _add_noise(
            sub.add_argument_group(
                "the noise", "In the file's own units; R,G,B for each channel. Default: estimated."
            )
        )
        sub.add_argument("--threads", type=int, help="how many cores to use (default: all)")
        sub.add_argument("--overwrite", action="store_true", help="replace existing outputs")
        sub.add_argument(
            "--axes", help="a letter for each dimension, from YXZTCN; it overrides the file's names"
        )
        sub.add_argument("--channel-axis", type=axis, help='for NPY, FITS and Zarr: a number, or "none"')
        sub.add_argument(
            "--arrays",
            type=names,
            action="extend",
            metavar="NAMES",
            help="the images to denoise in a FITS, Zarr or TIFF file, such as SCI or 'raw/*,WT'",
        )
        sub.add_argument(
            "--max-pixels", type=int, help=f"the largest frame to accept (default: {MAX_PIXELS})"
        )

    choice = run.add_mutually_exclusive_group()
    choice.add_argument("--quality", choices=QUALITIES, help="default: balanced")
    choice.add_argument("--method", choices=METHODS, metavar="NAME", help="see: fastdenoise methods")
    run.add_argument("--strength", type=float, help="below 1 keeps grain, above 1 smooths more")
    run.add_argument(
        "--dtype", type=np.dtype, help="the results' type, such as float32; values keep their units"
    )
    run.add_argument("--boost", choices=BOOSTERS)
    run.add_argument("--report", help="add a JSON line for each file to this file")
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_options(run.add_argument_group("options of methods"), METHODS)
    _add_options(run.add_argument_group("options of boosters"), BOOSTERS, BOOST_PREFIX)

    command("methods", "list the methods and their options")
    command("warmup", "compile all kernels now")
    demo = command("demo", "denoise a sample photograph")
    demo.add_argument("-o", "--output", type=Path, help="default: fastdenoise-demo.png")
    return parser
