import numpy as np
import pandas as pd
import pytest

from tests.tables.helpers import build_workbook
from xiphias import InputError
from xiphias.tables import list_source_notes

HEADER = "vessel,year,sst,hooks,cod"


def build_blocks(sizes=(6, 9, 5), seed=0):
    rng = np.random.default_rng(seed)
    return [
        pd.DataFrame(
            {
                "vessel": "Alis",
                "year": 2018 + index,
                "sst": rng.normal(20, 2, size).round(1),
                "hooks": rng.integers(800, 1500, size),
                "cod": rng.poisson(6, size),
            }
        )
        for index, size in enumerate(sizes)
    ]


def format_records(block):
    return block.to_csv(index=False, header=False)


def format_summary(template, block):
    sums = {"hooks": block.hooks.sum(), "cod": block.cod.sum(), "sst_sum": round(block.sst.sum(), 1)}
    means = {
        "sst": round(block.sst.mean(), 1),
        "mean_hooks": round(block.hooks.mean()),
        "mean_cod": round(block.cod.mean(), 2),
    }
    return template.format(year=block.year.iloc[0], **sums, **means) + "\n"


def assert_records_equal(table, blocks):
    pd.testing.assert_frame_equal(table, pd.concat(blocks, ignore_index=True), check_dtype=False)


@pytest.mark.parametrize("footer", ["", "Grand total,,,{hooks},{cod}", ",,,{hooks},{cod}"])
@pytest.mark.parametrize(
    "template",
    [
        ",{year} Totals,,{hooks},{cod}",
        "Sous-total {year},,,{hooks},{cod}",
        "Suma,{year},{sst},{hooks},{cod}",
        ",,Totales,{hooks},{cod}",
        ",,,{hooks},{cod}",
        ",,,,{cod}",
        "Alis,{year},,{hooks},{cod}",
        "Alis,{year},{sst},{hooks},{cod}",
        "Alis,{year},{sst_sum},{hooks},{cod}",
        "Toute la flotte,,,{hooks},{cod}\n",
        "Promedio,,{sst},{mean_hooks},{mean_cod}",
        "Total,,,{hooks},{cod}\nMoyenne,,{sst},{mean_hooks},{mean_cod}",
    ],
)
def test_subtotals_are_dropped(read_content, template, footer):
    blocks = build_blocks()
    text = "".join(format_records(block) + format_summary(template, block) for block in blocks)
    assert_records_equal(read_content(f"{HEADER}\n{text}{format_summary(footer, pd.concat(blocks))}"), blocks)


@pytest.mark.parametrize("label", ["Total {year}", ""])
@pytest.mark.parametrize(
    "sizes", [(1, 4, 1, 2, 6), (2,) * 10, (300, 200), (3,) * 150], ids=lambda sizes: str(sizes[:5])
)
def test_subtotals_are_dropped_for_any_block_size(read_content, label, sizes):
    blocks = build_blocks(sizes)
    text = "".join(format_records(block) + format_summary(label + ",,,{hooks},{cod}", block) for block in blocks)
    assert_records_equal(read_content(f"{HEADER}\n{text}"), blocks)


@pytest.mark.parametrize("label", ["Total", ""])
def test_nested_subtotals_are_dropped_from_workbook(read_content, label):
    blocks, rows = build_blocks((4, 5, 3, 6)), [HEADER.split(",")]
    for index, block in enumerate(blocks):
        rows += block.to_numpy().tolist()
        for part in [
            block,
            *[pd.concat(blocks[max(index - 1, 0) : index + 1])] * (index % 2),
            *[pd.concat(blocks)] * (index == 3),
        ]:
            rows.append([label, None, None, part.hooks.sum(), part.cod.sum()])
    assert_records_equal(read_content(build_workbook(Sets=rows)), blocks)


def test_totals_above_their_records_are_dropped(read_content):
    blocks = build_blocks()
    text = "".join(format_summary("Total {year},,,{hooks},{cod}", block) + format_records(block) for block in blocks)
    assert_records_equal(read_content(f"{HEADER}\n{text}"), blocks)


@pytest.mark.parametrize("label", ["Total {year}", ""])
@pytest.mark.parametrize("stale_index", [0, 1, 2])
def test_stale_subtotal_among_correct_ones_is_dropped(read_content, label, stale_index):
    blocks = build_blocks()
    text = "".join(
        format_records(block) + format_summary(label + ",,,{hooks},{cod}", block[int(index == stale_index) :])
        for index, block in enumerate(blocks)
    )
    assert_records_equal(read_content(f"{HEADER}\n{text}"), blocks)


def test_total_of_long_table_is_dropped(read_content):
    blocks = build_blocks([25_000])
    table = read_content(
        f"{HEADER}\n{format_records(blocks[0])}{format_summary('Fleet,2018,,{hooks},{cod}', blocks[0])}"
    )
    assert_records_equal(table, blocks)
    assert list_source_notes(table) == ["Skipped as notes or totals: row 25002."]


@pytest.mark.parametrize("position", [0, 1, 2, 10, 19])
@pytest.mark.parametrize(
    "label", ["Total length", "Somme", "Average", "Media", "Max", "Total", "SD", "Longueur totale"]
)
def test_record_with_summary_label_is_kept(read_content, label, position):
    records = pd.concat(build_blocks(), ignore_index=True)
    records.loc[position, "vessel"] = label
    assert_records_equal(read_content(records.to_csv(index=False)), [records])
    footer = format_summary("Totaux,,,{hooks},{cod}", records)
    assert_records_equal(read_content(records.to_csv(index=False) + footer), [records])


def test_recurring_label_is_a_category(read_content):
    rng = np.random.default_rng(0)
    records = pd.DataFrame({"condition": rng.choice(["Poor", "Average", "Max"], 200), "eels": rng.poisson(2, 200)})
    assert_records_equal(read_content(records.to_csv(index=False)), [records])


def test_long_format_parameters_named_total_are_kept(read_content):
    values = np.random.default_rng(0).normal([7, 12, 9, 27], 1, (50, 4)).round(1).ravel()
    records = pd.DataFrame({"parameter": ["pH", "Température", "Oxygène", "Dureté totale"] * 50, "value": values})
    assert_records_equal(read_content(records.to_csv(index=False)), [records])


def test_small_counts_are_never_taken_for_totals(read_content):
    rng = np.random.default_rng(0)
    for _ in range(30):
        records = pd.DataFrame(rng.negative_binomial(1, 0.3, (rng.integers(3, 40), 2)), columns=["tuna", "cod"])
        records["hooks"] = 500 * rng.integers(1, 4, len(records))
        records.insert(0, "bait", rng.choice(["squid", "saury", None], len(records)))
        assert len(read_content(records.to_csv(index=False))) == len(records)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("river,eels\nSeine,120\nLoire,85\nSomme,205\nAdour,33\n", 4),
        ("river,eels\nSeine,120\nLoire,85\nAdour,33\nTotal,240\n", 5),
        ("vessel,eels\nAlis,3\nPetrel,4\nMarlin,2\nMax,4\n", 5),
        ("river,sst,eels\nSeine,18,120\nLoire,19,85\nAdour,20,33\nMoyenne,,70\n", 5),
    ],
)
def test_ambiguous_row_requires_skip_rows_or_keep_rows(read_content, text, row):
    with pytest.raises(InputError, match=rf"row {row} of log.csv.*skip_rows=\[{row}\].*keep_rows=\[{row}\]"):
        read_content(text)
    assert (len(read_content(text, skip_rows=row)), len(read_content(text, keep_rows=[row]))) == (3, 4)


def test_explicit_rows_override_detection(read_content):
    text = "river,eels\nSeine,120\nLoire,85\nAdour,33\nTotal,238\n"
    assert read_content(text, keep_rows=5).eels.tolist() == [120, 85, 33, 238]
    assert list_source_notes(read_content(text, keep_rows=5, skip_rows=[2, 3])) == ["Skipped as requested: rows 2, 3."]
    with pytest.raises(InputError, match=r"skip_rows=\[1\] must be rows below the header"):
        read_content(text, skip_rows=1)


@pytest.mark.parametrize("has_sums", [False, True])
@pytest.mark.parametrize("decimals", [2, 9])
@pytest.mark.parametrize("columns", [["vessel", "sst", "hooks", "cod"], ["sst", "hooks", "cod"]])
def test_unlabelled_row_of_means_is_dropped(read_content, columns, decimals, has_sums):
    records = build_blocks([41])[0][columns]
    summaries = records.select_dtypes("number").agg(["sum", "mean"][not has_sums :]).round(decimals)
    text = records.to_csv(index=False) + format_records(summaries.reindex(columns=columns))
    assert_records_equal(read_content(text), [records])


def test_centre_point_of_design_is_kept(read_content):
    assert len(read_content("sst,depth,hooks\n10,100,500\n20,100,1500\n10,300,1500\n20,300,500\n15,200,1000\n")) == 5


def test_total_of_rounded_terms_is_dropped(read_content):
    assert len(read_content("port,t,value\nHull,11.2,123.4\nLooe,23.4,541.1\nOban,8.7,97.7\nTotal,43.4,762.1\n")) == 3


def test_site_that_equals_sum_of_two_rows_is_ambiguous(read_content):
    with pytest.raises(InputError, match="Baie de Somme"):
        read_content("site,cockles\nAuthie,120\nCanche,80\nBaie de Somme,200\n")
