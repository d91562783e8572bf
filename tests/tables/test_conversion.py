import pytest

from tests.tables.helpers import build_table
from xiphias import InputError
from xiphias.tables import convert_to_labels, convert_to_numbers, infer_column_kind


@pytest.mark.parametrize("cell", ["2O.5", "inf", "<0.5", "1,2,3", "18.5 °C"])
def test_malformed_number_error_cites_file_row(read_content, cell):
    table = read_content(f'Title\n\nn,sst\n1,18.5\n\n2,19.5\n3,"{cell}"\n')
    assert infer_column_kind(table, "sst") == "number"
    for rows in (table, table[table.n > 1], table.sort_values("n", ascending=False)):
        with pytest.raises(InputError, match=f"'sst' holds '{cell}' in row 7 of log.csv"):
            convert_to_numbers(rows, "SST")


def test_infer_column_kind_distinguishes_text_and_empty_columns():
    stations = [*map(str, range(2000, 2050)), "10D", "10G", "11A", "12B", "13C"]
    tables = (
        build_table(*stations),
        build_table("1.2.10", "1.3.11"),
        build_table("NA", None),
        build_table("a", "1", "b"),
    )
    assert [infer_column_kind(table, "x") for table in tables] == ["text", "text", "empty", "text"]


def test_labels_are_independent_of_storage_type():
    assert convert_to_labels(build_table(7.0, " 7", None, 7.5), "x").tolist() == ["7", "7", None, "7.5"]
    assert set(convert_to_labels(build_table("l’été", "l'e\u0301te\u0301"), "x")) == {"l'été"}
