import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xiphias import read_table
from xiphias.tables import convert_to_numbers

TEXT_VALUES = st.sampled_from(
    ["Écrevisse à épines", "thon, rouge", "l’espadon", "œuf", "µg/l", "€", "a; b", 'dit "oui"']
)


@given(
    rows=st.lists(st.tuples(st.integers(-999, 999), TEXT_VALUES, st.integers(0, 99_999)), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_every_dialect_round_trips(tmp_path_factory, rows, separator, decimal, encoding):
    path, names = tmp_path_factory.getbasetemp() / "dialect.csv", ["sst (°C)", "espèce", "profondeur, m"]
    rows = [[integer + 0.25, word, count] for integer, word, count in rows]
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [names] + [[str(number).replace(".", decimal), *rest] for number, *rest in rows]
        )
    table = read_table(path)
    assert (list(table), table.to_numpy().tolist()) == (names, rows)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("trip;sst;depth\nA;18,5;40,2\n", {"trip": ["A"], "sst": [18.5], "depth": [40.2]}),
        ("sst\n18,5\n19\n", {"sst": [18.5, 19]}),
        ("full name\nblue shark\nred tuna\n", {"full name": ["blue shark", "red tuna"]}),
        ('"a" "b"\n"1" 2.5 "x y"\n"2" 3 "z"\n', {"column 1": [1, 2], "a": [2.5, 3], "b": ["x y", "z"]}),
        ("a,a,a (2)\n1,2,3\n", {"a": [1], "a (3)": [2], "a (2)": [3]}),
        ("site,2019,2020\nA,1,2\n", {"site": ["A"], "2019": [1], "2020": [2]}),
        ("n,gear\n1,a;b\n2,c;d\n3,e;f\n", {"n": [1, 2, 3], "gear": ["a;b", "c;d", "e;f"]}),
        ("bait,ok\nnone,VRAI\nsquid,faux\n", {"bait": ["none", "squid"], "ok": [True, False]}),
        ("kind,n\nTotal,1\nFork,2\nTotal,3\n", {"kind": ["Total", "Fork", "Total"], "n": [1, 2, 3]}),
        ('a,note\n1,"two\nlines"\n\n2,x\n', {"a": [1, 2], "note": ["two\nlines", "x"]}),
    ],
)
def test_small_and_irregular_tables_are_parsed(read_content, text, columns):
    assert read_content(text).to_dict("list") == columns


def test_late_text_value_changes_column_dtype(read_content):
    table = read_content(("id,n,late,x\n" + "007,1,,1\n" * 300_000 + "10D,2,thé,1 200\n").encode("cp1252"))
    assert table.iloc[-1].tolist() == ["10D", 2, "thé", 1200]
    assert table.id[0] == "007"


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("csv_ices_datras/NS-IBTS_2005_HH.csv", {}),
        ("csv_ifremer_french/SRN_Boulogne_2010_2014.csv", {"sep": ";", "encoding": "latin-1"}),
        ("csv_quebec_french/DB_RUISSO_mtl.csv", {"encoding": "latin-1"}),
        ("csv_quebec_french/DB_crawfish.csv", {"encoding": "latin-1"}),
        ("csv_quebec_french/stationsRUISSO.csv", {"decimal": ","}),
        ("csv_shark_trawl_semicolon/AVM_demersalSharks.csv", {"sep": ";", "decimal": ","}),
        ("iphc_longline_bc/sets_1995_on.csv", {}),
    ],
)
def test_real_files_match_pandas_with_explicit_dialect(data, file, options):
    actual, expected = read_table(data / file), pd.read_csv(data / file, **options)
    assert actual.shape == expected.shape
    for name, column in expected.set_axis(actual.columns, axis=1).select_dtypes("number").items():
        np.testing.assert_array_equal(convert_to_numbers(actual, name), column)


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
@pytest.mark.parametrize("number_format", ["%.18e", "%g"])
@pytest.mark.parametrize("title", ["", "Survey of 2019, leg 2\n"])
def test_savetxt_header_has_no_comment_prefix(tmp_path, separator, number_format, title):
    path, header = tmp_path / "array.txt", title + separator.join(["sst", "depth"])
    np.savetxt(path, [[18.5, 30], [19.5, 40], [-1, 55]], number_format, separator, header=header)
    assert read_table(path).to_dict("list") == {"sst": [18.5, 19.5, -1], "depth": [30, 40, 55]}


@pytest.mark.parametrize(
    "text", ["# of hooks,cod\n9,1\n", "# hooks,# cod\n9,1\n", "# hooks,bait\n9,squid\n", "#,cod\n9,1\n"]
)
def test_number_sign_in_name_is_kept(read_content, text):
    assert list(read_content(text)) == text.splitlines()[0].split(",")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('"flag","n"\n"ZA",1\n"NA",NA\nNA,3\n', ["ZA", "NA", "missing"]),
        ('"flag";"n"\n"ZA";1\n"NULL";2\nNULL;3\n', ["ZA", "NULL", "missing"]),
        ('"flag","n"\n"ZA","1"\n"NA","NA"\n"AO","3"\n', ["ZA", "missing", "AO"]),
        ("flag,n\nZA,1\nNA,2\nAO,3\n", ["ZA", "missing", "AO"]),
    ],
)
def test_marker_is_a_label_only_where_quotes_distinguish_text(read_content, text, labels, encoding):
    table = read_content(text.encode(encoding))
    assert table.flag.fillna("missing").tolist() == labels
    assert table.n.dtype.kind in "if"


def test_na_among_country_codes_is_a_label_when_every_cell_is_quoted(read_content):
    table = read_content('"flag","bait"\n"ZA","squid"\n"NA","NA"\n"AO","saury"\n')
    assert (table.flag.tolist(), table.bait.isna().tolist()) == (["ZA", "NA", "AO"], [False, True, False])
