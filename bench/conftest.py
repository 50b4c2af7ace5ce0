"""Print each timing as a ratio to the first peer of its group."""

import itertools


def pytest_terminal_summary(terminalreporter, config):
    timed = [run for run in config._benchmarksession.benchmarks if run.stats and run.stats.data]
    for group, runs in itertools.groupby(timed, lambda run: run.group):
        runs = list(runs)
        peer = runs[0] if runs[0].extra_info["name"].startswith("peer") else None
        terminalreporter.section(
            f"{group}: speed as a multiple of {peer.extra_info['name'] if peer else '(no peer)'}"
        )
        for run in runs:
            ratio = f"{peer.stats.median / run.stats.median:8.1f}x" if peer else ""
            name, quality = run.extra_info["name"], run.extra_info["quality"]
            terminalreporter.line(f"{name:34} {quality:>16} {run.stats.median * 1e3:10.1f} ms {ratio}")
