"""The manual's examples run, its links resolve, and its reference is complete."""

import re
import runpy
import shlex
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import xiphias as xi
from tests.ocean.example_files import create_example_files
from xiphias.cli import COMMANDS, main

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<code>.*?)^```", re.M | re.S)
SHELL_LANGUAGES = ("sh", "bash", "console")
# A text block is output, a formula, or a set-up command that CI itself runs.
LANGUAGES = ("python", *SHELL_LANGUAGES, "text")
WALKTHROUGH_FILES = (
    "swordfish_iattc/PublicLLTunaBillfishNum.csv",
    "grid_sst_ostia_monthly/ostia_monthly.nc",
    "grid_bathymetry_etopo20/etopo20.cdf",
)


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def read_prose(page):
    return CODE_BLOCK.sub("", read_page(page))


def find_links(page):
    return re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", read_prose(page)))


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_shell_block(code):
    for line in code.replace("\\\n", " ").splitlines():
        if arguments := shlex.split(line, comments=True):
            assert arguments[0] == "xiphias", f"{line!r} cannot be tested; use a text block"
            result = CliRunner().invoke(main, arguments[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if re.search(r"^```(python|sh)", read_page(page), re.M)])
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if page == "docs/ocean-walkthrough.md":
        for name in WALKTHROUGH_FILES:
            Path(Path(name).name).symlink_to(request.getfixturevalue("data") / name)
    elif page == "docs/abundance.md":
        Path("pcod.csv").symlink_to(request.getfixturevalue("data") / "pcod/pcod.csv")
    elif page in ("docs/ocean.md", "docs/commands.md"):
        create_example_files(tmp_path)
    namespace = {"__name__": "example"}
    for block in CODE_BLOCK.finditer(read_page(page)):
        if "import onnxruntime" in block["code"] and not find_spec("onnxruntime"):
            continue  # it has no build for every supported Python
        if block["language"] == "python":
            exec(compile(block["code"], page, "exec"), namespace)
        elif block["language"] in SHELL_LANGUAGES:
            run_shell_block(block["code"])


@pytest.mark.parametrize("page", PAGES)
def test_no_example_is_outside_a_tested_block(page):
    assert {block["language"] for block in CODE_BLOCK.finditer(read_page(page))} <= set(LANGUAGES)
    assert not re.findall(r"^    (?:xiphias |import |from \S+ import ).*", read_prose(page), re.M)


def test_links_resolve():
    broken = []
    for page in PAGES:
        for link in find_links(page):
            name, _, anchor = link.partition("#")
            target = (ROOT / page).parent / name if name else ROOT / page
            if "://" not in link and not (target.exists() and (not anchor or anchor in find_anchors(target))):
                broken.append(f"{page}: {link}")
    assert not broken


def test_readme_links_every_page():
    assert not set(PAGES[1:]) - {link.partition("#")[0] for link in find_links("README.md")}


@pytest.mark.parametrize(
    "module", ["xiphias", "xiphias.figures", "xiphias.studies", "xiphias.ocean", "xiphias.sklearn"]
)
def test_reference_lists_every_public_name(module):
    reference = read_page("docs/api.md")
    assert not [name for name in import_module(module).__all__ if not re.search(rf"`(xi\.)?{name}[`(]", reference)]


def test_command_reference_has_every_command():
    assert not set(COMMANDS) - find_anchors("docs/commands.md")


def test_original_experiments_match_their_page():
    example = runpy.run_path(str(ROOT / "docs/examples/original_experiments.py"))
    assert 0.6 < np.median(example["measure_untrained_rms"](seed_count=9)[5.0]) < 0.75
    _, (held_out,), deviation = example["train_on_permuted_target"](seed_count=1)
    assert held_out == pytest.approx(deviation, abs=0.02)
    lengths = []
    for optimizer in (xi.SCG(), xi.Backprop(rate=0.1)):
        (curve,), deviation = example["train_on_interaction"](optimizer, row_count=500, seed_count=1, epochs=200)
        lengths.append(example["count_plateau_epochs"](curve, deviation))
    assert 5 < lengths[0] < lengths[1] < np.inf
