import base64
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias.studies.report.directory import FILE_NAMES

INPUTS = ["<script>alert(1)</script>", "=1+1", "marée $x$"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        dict(zip(INPUTS, [*rng.normal(size=(2, 150)), rng.choice(["haute", "=basse"], 150)], strict=True))
    )
    table["hooks"] = [0] * 4 + [1000] * 146
    table["catch"] = rng.poisson(8 * np.exp(0.6 * table["=1+1"]))
    table["lat"], table["lon"] = rng.uniform(-5, 5, 150), (rng.uniform(175, 185, 150) + 180) % 360 - 180
    table["set_id"] = [f"<b>{index}" for index in range(150)]
    table["kind"] = rng.choice(["<i>thon</i>", "espadon", "requin"], 150)
    return table


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    study = xi.study(table, "catch", effort="hooks", inputs=INPUTS, shuffles=19, hidden=3, n_jobs=1)
    return study, study.save(tmp_path_factory.mktemp("saved") / "report")


def test_page_starts_with_verdict_method_and_excluded_rows(saved):
    study, page = saved
    text, (reason,) = Page(page).text, study.rows_left_out
    positions = [text.index(words) for words in (study.headline, study.method[0], "146 of the table's 150", reason)]
    assert positions == sorted(positions) and positions[-1] < text.index("Which inputs matter")
    assert study.signal and "found no signal" not in text
    assert f"{study.rms:.4f}" in text


def test_page_embeds_every_figure_and_links_nothing(saved):
    tags = Page(saved[1]).tags
    urls = [value for _, attributes in tags for name, value in attributes.items() if name in ("src", "href")]
    embedded = {base64.b64decode(url.removeprefix("data:image/svg+xml;base64,")) for url in urls}
    assert embedded == {saved[1].with_name(name).read_bytes() for name in FILE_NAMES if name.endswith(".svg")}


def test_report_escapes_column_names_and_labels(saved):
    page = Page(saved[1])
    assert not {"script", "b"} & {tag for tag, _ in page.tags} and all(name in page.text for name in INPUTS)
    responses = pd.read_csv(saved[1].with_name("responses.csv"))
    assert "'=1+1" in set(responses["input"]) and "'=basse" in set(responses["value"])


def test_report_files_match_study_attributes(saved, table):
    study, page = saved
    assert {path.name for path in page.parent.iterdir()} == set(FILE_NAMES)
    held_out = pd.read_csv(page.with_name("held_out.csv"))
    assert np.sqrt(np.mean((held_out["observed"] - held_out["predicted"]) ** 2)) == pytest.approx(study.rms)
    np.testing.assert_array_equal(held_out["set_id"], table["set_id"][held_out["table_index"]])
    skills = pd.read_csv(page.with_name("rotations.csv"))["skill"]
    assert np.mean(skills >= skills[0]) == pytest.approx(study.p_value)
    np.testing.assert_allclose(pd.read_csv(page.with_name("importance.csv")).iloc[:, 1:], study.importance)
    pd.testing.assert_series_equal(
        xi.Model.load(page.with_name("model.npz")).predict(table), study.model.predict(table)
    )


def test_saved_settings_reproduce_study(saved, table):
    record = json.loads(saved[1].with_name("study.json").read_text())
    repeated = xi.study(table, **record["settings"], n_jobs=1)
    assert (repeated.rms, repeated.p_value) == (record["rms"], record["p_value"])
    assert record["versions"]["xiphias"] == xi.__version__


def test_report_renders_multiclass_study_with_base_and_no_signal(table, tmp_path):
    study = xi.study(table, "kind", lat=False, inputs=INPUTS[1:], base=INPUTS[:1], shuffles=19, hidden=0, n_jobs=1)
    text = Page(study.save(tmp_path)).text
    assert not study.signal and "found no signal" in text
    assert study.garson_note in text and "The base columns alone" in text
    assert set(pd.read_csv(tmp_path / "held_out.csv")["observed"]) == set(table["kind"])
    assert not (tmp_path / "positions.png").exists() and "spatial dependence was not ruled out" in text
