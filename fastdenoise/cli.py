"""The command line."""

import argparse
import logging
from pathlib import Path

import imagecodecs

from .methods import METHODS
from .presets import QUALITIES, denoise


def main() -> None:
    parser = argparse.ArgumentParser(prog="fastdenoise")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run")
    run.add_argument("input", type=Path)
    run.add_argument("-o", "--output", type=Path, required=True)
    run.add_argument("--sigma", type=float)
    run.add_argument("--method", choices=METHODS)
    run.add_argument("--quality", choices=QUALITIES, default="balanced")
    commands.add_parser("demo")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if arguments.command == "demo":
        from .demo import demo

        print(demo(Path("fastdenoise-demo.png")))
        return
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists")
    image = imagecodecs.imread(arguments.input)
    if arguments.method:
        result = METHODS[arguments.method](image, arguments.sigma)
    else:
        result = denoise(image, arguments.sigma, quality=arguments.quality)
    imagecodecs.imwrite(arguments.output, result)
