import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ntkvar.errors import NumericalError
from ntkvar.results.frames import read_csv, read_tidy, write_csv


@given(text=st.text("=+-@'\",; \t\nNAé1.", max_size=6))
@example(text="=1+1")
@example(text="'=x")
@example(text="NA")
def test_any_text_comes_back_as_typed_and_is_no_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_csv(path, pd.DataFrame({"name": [text], "value": [-1.5]}))
    assert read_csv(path).values.tolist() == [[text, "-1.5"]]
    assert not path.read_text().partition("\n")[2].lstrip('"').startswith(("=", "@", "+N", "-A"))


def test_a_missing_value_is_an_empty_cell_and_infinity_is_refused(tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"x": [1 / 3], "y": [np.nan]}))
    assert (tmp_path / "a.csv").read_bytes() == b"x,y\n0.333333,\n"
    with pytest.raises(NumericalError, match="infinite"):
        write_csv(tmp_path / "b.csv", pd.DataFrame({"x": [np.inf]}))


def test_a_table_saved_again_on_windows_reads_the_same(run_folder):
    path = run_folder() / "table6.csv"
    clean = read_tidy(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b",,,,\r\n\r\n")
    pd.testing.assert_frame_equal(read_tidy(path), clean)
