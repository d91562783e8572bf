import pandas as pd
import pytest

DATA_ROWS = "".join(f"T{row // 3};{18 + row},5;1 {100 + row};{row}\n" for row in range(10))


@pytest.mark.parametrize(
    "rows",
    [
        DATA_ROWS + DATA_ROWS + ";;22 090;90\n",
        DATA_ROWS + DATA_ROWS + "\n;;;90\nSource: the skipper\n",
        DATA_ROWS + DATA_ROWS + "Somme;;22 090;90\n",
        DATA_ROWS + DATA_ROWS + "TOTAL (2019);23;22 090;90\n",
        DATA_ROWS + DATA_ROWS + "Moyenne;23;1 104;4,5\nÉcart-type;3;3;3\n",
        DATA_ROWS + DATA_ROWS + "Min;18,5;1 100;0\nMax;27,5;1 109;9\n",
        (DATA_ROWS + "Sous-total;;11 045;45\n") * 2 + "Total;;22 090;90\n",
        (DATA_ROWS + "Total;;11 045;45\n") * 2,
    ],
    ids=lambda rows: rows[-20:],
)
def test_total_rows_are_dropped(read_content, rows):
    pd.testing.assert_frame_equal(
        read_content("trip;sst;hooks;n\n" + rows), read_content("trip;sst;hooks;n\n" + DATA_ROWS + DATA_ROWS)
    )


@pytest.mark.parametrize("last", ["Somme;19;1 200;3", "Max;19;1 200;3", "T4;19;1 200;45", ";19;1 200;3", "T4;19\n" * 4])
def test_last_record_resembling_total_or_short_row_is_kept(read_content, last):
    assert len(read_content("trip;sst;hooks;n\n" + DATA_ROWS + last)) == 10 + len(last.splitlines())


def test_row_of_na_markers_is_kept(read_content):
    assert read_content("a,b\n1,2\nNA,NA\n,\n3,4\n").a.isna().tolist() == [False, True, False]


def test_last_record_with_only_a_label_is_kept(read_content):
    assert read_content("site;a;b\nLac Noir;1;2\nLac Vert;;\n").site.tolist() == ["Lac Noir", "Lac Vert"]
