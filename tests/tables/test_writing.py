import csv

import numpy as np
import pandas as pd
import pytest

from xiphias import InputError, read_table
from xiphias.tables.writing import write_csv, write_with_added_columns


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\t=1"])
def test_formulas_are_escaped_in_cells_header_and_index(tmp_path, formula):
    frame = pd.DataFrame({formula: [formula], "kind": pd.Categorical([formula])}, pd.Index([formula], name="at"))
    write_csv(frame, tmp_path / "out.csv", index=True)
    assert read_csv_rows(tmp_path / "out.csv") == [["at", f"'{formula}", "kind"], [f"'{formula}"] * 3]


def test_numbers_signs_and_missing_values_are_not_escaped(tmp_path):
    cells = ["-73,5", "-1e-3", "-", "=", "-12°30'", "007"]
    write_csv(pd.DataFrame({"text": cells, "x": [-0.1, np.nan, 1, 2, 3, 4]}), tmp_path / "out.csv")
    text, numbers = zip(*read_csv_rows(tmp_path / "out.csv")[1:], strict=True)
    assert (list(text), numbers[:2]) == (cells, ("-0.1", ""))


def test_failed_write_preserves_existing_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(UnicodeError):
        write_csv(pd.DataFrame({"x": ["é"]}), tmp_path / "out.csv", encoding="ascii")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_escaped_labels_and_names_read_back(tmp_path):
    labels = ["+light", "-light", "=1+1", "@sea", "'=quoted", "'t Horntje", "'", "-5 to 0"]
    frame = pd.DataFrame({"+treatment": labels, "n": range(len(labels))})
    write_csv(frame, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.csv"), frame)


def test_copy_preserves_quoted_marker_and_escapes(read_content, tmp_path):
    table = read_content('"flag","n"\n"NA",1\nNA,2\n"\'+x",7\n')
    write_with_added_columns(tmp_path / "log.csv", table, pd.DataFrame({"p": [0.5, 1, 2]}), tmp_path / "out.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.csv"), table.assign(p=[0.5, 1, 2]))


def test_copy_does_not_overwrite_its_source(read_content, tmp_path):
    table, path = read_content("a,b\n1,2\n"), tmp_path / "log.csv"
    with pytest.raises(InputError, match=r"log\.csv"):
        write_with_added_columns(path, table, pd.DataFrame({"p": [1]}), path)
    assert path.read_text() == "a,b\n1,2\n"
