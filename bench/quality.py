"""PSNR tables: ``python -m bench.quality FOLDER [--sigma S ...] [--method M ...]``."""

import argparse
import time

import numpy as np

from . import data, peers
from .cases import OURS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder of clean 8-bit images, or the name of a set")
    parser.add_argument("--sigma", type=float, nargs="+", default=[15, 25, 50])
    parser.add_argument(
        "--method", nargs="+", default=list(OURS), help="ours, or peer:NAME from bench/peers.py"
    )
    arguments = parser.parse_args()
    print("| Method |", " | ".join(f"sigma {sigma:g}" for sigma in arguments.sigma), "| ms per 512x512 |")
    print("|---" * (len(arguments.sigma) + 2) + "|")
    for name in arguments.method:
        method = getattr(peers, name[5:]) if name.startswith("peer:") else OURS[name]
        means, rates = [], []
        for sigma in arguments.sigma:
            scores = []
            for clean, noisy in data.pairs(arguments.folder, sigma):
                started = time.perf_counter()
                estimate = method(noisy, sigma)
                rates.append((time.perf_counter() - started) / (clean.shape[0] * clean.shape[1]))
                scores.append(data.psnr(clean, estimate))
            means.append(f"{np.mean(scores):.2f}")
        print(f"| {name} | {' | '.join(means)} | {np.median(rates) * 512**2 * 1e3:.1f} |", flush=True)


if __name__ == "__main__":
    main()
