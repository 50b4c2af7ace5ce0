"""Tables of fitted values can be read, searched and written back."""

import importlib.util
import inspect

import numpy as np
import pytest

import fastdenoise as fd
from scripts.tables import Table, fit

SOURCE = 'FITTED: dict = {\n    "a": 1.0,  # é\n    "b": {5.0: (2.0, 3.0), 9.0: (0.0, 1.0)},\n}\n'
TABLED = [
    module for f in (*fd.METHODS.values(), fd.denoise) if hasattr(module := inspect.getmodule(f), "FITTED")
]


def test_a_planted_optimum_is_found_and_written(tmp_path):
    (path := tmp_path / "method.py").write_text(SOURCE, encoding="utf-8")
    specification = importlib.util.spec_from_file_location("method", path)
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    table = Table(module)

    def scores(values):
        table.use(values)
        return np.array([-abs(module.FITTED["a"] - 4), -abs(module.FITTED["b"][5.0][1] - 0.75)])

    fit(table, [*table.values], scores, lambda tried, best: tried.sum() > best.sum(), step=2)
    assert path.read_text(encoding="utf-8") == SOURCE.replace("1.0,  #", "4.0,  #").replace("3.0", "0.75")


@pytest.mark.parametrize("module", TABLED, ids=lambda module: module.__name__)
def test_every_table_is_one_that_the_script_can_write(module, monkeypatch):
    table, before = Table(module), module.FITTED
    monkeypatch.setattr(module, "FITTED", {})
    table.use(table.values)
    assert before == module.FITTED
