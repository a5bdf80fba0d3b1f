import os

import pytest
from hypothesis import settings

# Tests run side by side, and their matrices are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def published():
    """A published table in the tidy form of ours, with cells moved by `shifts[row, column]`."""
    from ntkvar.report.comparison import published_cells  # once the threads are set

    def tidy(table, shifts=None):
        cells = published_cells().query("table == @table").replace("", None)
        cells = cells.astype({"mean": float, "std": float}).assign(n=3)
        for (row, column), shift in (shifts or {}).items():
            cells.loc[(cells["row"] == row) & (cells["column"] == column), "mean"] += shift
        return cells.drop(columns="table")

    return tidy


@pytest.fixture
def run_folder(tmp_path, published):
    """An output folder whose Table 6 is the paper's, but for `shifts`."""
    from ntkvar.report.tables import write_table
    from ntkvar.results.record import Record

    def write(shifts=None, setting="paper", name="run", **fields):
        folder = tmp_path / name
        fields = {"title": "Table 6", "caption": "", "tables": {"table6": ""}, **fields}
        record = Record(name="table6", setting=setting, **fields)
        write_table(folder / "table6", published("table6", shifts), record)
        record.save(folder / "table6.json")
        return folder

    return write
