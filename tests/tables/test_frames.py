import pandas as pd
import pytest

from xiphias import InputError
from xiphias.tables import find_column, find_columns


def test_column_lookup_normalizes_names_and_suggests_closest_match():
    table = pd.DataFrame(columns=[" Température ", "sst", "SST", "depth, m", 3])
    assert find_columns(table, ["TEMPE\u0301RATURE", "SST", "Depth", "m", "3"]) == [
        " Température ",
        "SST",
        "depth, m",
        3,
    ]
    with pytest.raises(InputError, match="matches 2 columns"):
        find_column(table, "Sst")
    with pytest.raises(InputError, match="Did you mean ' Température '"):
        find_column(table, "temperature")
