import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest

import xiphias as xi
from xiphias.figures.style import format_label, format_labels, prepare_axes, save_figure


def test_label_elides_only_middle_of_long_text():
    assert format_label("Température (°C)") == "Température (°C)"
    text = format_label("Température de surface de la mer au moment du filage de la palangre (°C)", 20, 2)
    assert text.startswith("Température") and text.endswith("(°C)") and "…" in text
    assert [len(line) <= 20 for line in text.split("\n")] == [True, True]


@pytest.mark.parametrize("length", [20, 400])
def test_labels_stay_distinct_after_elision(length):
    assert len(set(format_labels([f"{'a' * length}{digit}{'z' * length}" for digit in range(5)], 24, 1))) == 5


@pytest.mark.parametrize("name", ["$a$", r"$\frac{$", r"a\$b$", "<script>alert(1)</script>", "R&D 50%"])
def test_label_renders_special_characters_literally(tmp_path, name):
    ax = prepare_axes()
    ax.set_xlabel(format_label(f"{name}\x00"))
    save_figure(ax, tmp_path / "figure.svg")
    text_elements = ElementTree.parse(tmp_path / "figure.svg").iterfind(".//{*}text")
    assert name in [text.text for text in text_elements]


@pytest.mark.parametrize(("suffix", "signature"), [(".PNG", b"\x89PNG"), (".svg", b"<?xml"), (".pdf", b"%PDF")])
def test_save_figure_is_reproducible_and_preserves_rc_params(tmp_path, suffix, signature):
    initial_rc_params = matplotlib.rcParams.copy()
    for name in "ab":
        save_figure(prepare_axes(size=(1, 1)).figure, tmp_path / f"{name}{suffix}")
    first, second = (path.read_bytes() for path in tmp_path.iterdir())
    assert first.startswith(signature) and first == second
    assert matplotlib.rcParams.copy() == initial_rc_params


def test_save_figure_rejects_unknown_suffix(tmp_path):
    with pytest.raises(xi.InputError, match=r"\.png, \.svg or \.pdf"):
        save_figure(prepare_axes(), tmp_path / "figure.doc")


def test_plotting_does_not_import_pyplot():
    code = "import sys, xiphias.figures as f; f.plot_learning([2, 1], 1); sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_new_figure_renders_png_for_notebooks():
    assert prepare_axes(size=(1, 1)).figure._repr_png_().startswith(b"\x89PNG")
