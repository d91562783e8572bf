import numpy as np
import pandas as pd
import pytest

from tests.tables.helpers import FRENCH_CSV
from xiphias.tables import describe_source, format_row_location, list_source_notes


def test_describe_source_lists_settings_and_skipped_rows(read_content):
    assert describe_source(read_content("Title\n" + FRENCH_CSV + "\nTotal;;1;2;\n")) == (
        "Read 3 rows and 5 columns from log.csv (semicolon-separated, decimal commas, day-first dates, "
        "header in row 2, 1 skipped as empty, 1 skipped as notes or totals). Skipped as notes or totals: row 7."
    )


def test_row_location_falls_back_to_index_label_after_reindexing(read_content):
    table = read_content("n,x\n5,1\n6,2\n7,3\n")
    assert format_row_location(table[1:].reset_index(drop=True), 0) == "row 0 (by the table's index)"
    assert format_row_location(table.set_index("x"), 0) == "row 1 (by the table's index)"


@pytest.mark.parametrize("row_count", [12, 5000])
def test_row_location_never_cites_wrong_file_row(read_content, row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"year": 2019, "sst": rng.normal(20, 3, row_count), "file_row": np.arange(row_count) + 2})
    table = read_content(frame.to_csv(index=False))
    for rows in (table.sort_values("sst"), table[::2], table[["sst", "file_row"]], table.assign(year=1)):
        assert format_row_location(rows, 3) == f"row {rows.file_row.iloc[3]} of log.csv"
    reindexed = table.sort_values("sst", ignore_index=True)
    for rows in (
        reindexed,
        reindexed[2:],
        table[::-1].reset_index(drop=True),
        table.sample(frac=1, random_state=0, ignore_index=True),
    ):
        assert format_row_location(rows, 3) == f"row {rows.index[3]} (by the table's index)"


def test_source_notes_list_reinterpreted_columns(read_content):
    table = read_content("square,soak,day,date\n44E9,4:49,25/06/98,43549\n43E8,5:10,25/06/01,43550\n42E8,6:00,,43551\n")
    assert list_source_notes(table) == [
        "Codes that resemble numbers were kept as text in 'square'.",
        "Text is read as a number of hours in 'soak'.",
        "Numbers were read as dates in 'date'.",
        "Two-digit years were read as 1998 to 2001 in 'day'.",
    ]
    assert list_source_notes(table, ["soak"]) == ["Text is read as a number of hours in 'soak'."]
    assert list_source_notes(pd.DataFrame({"x": [1]})) == []
