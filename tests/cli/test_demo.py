from pathlib import Path

from click.testing import CliRunner

from xiphias.cli import demo, main


def test_demo_finds_signal_and_prints_report_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "SET_COUNT", 400)
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    page = Path(result.stdout.split("The report is ")[1].strip())
    assert page == tmp_path.resolve() / "xiphias-demo" / "report.html"
    assert "There is a signal" in result.stdout and "simulated logbook" in page.read_text("utf-8")


def test_demo_rejects_file_as_output_before_training(tmp_path):
    (tmp_path / "taken").write_text("mine")
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "taken")])
    assert result.exit_code == 2 and "not a directory" in result.stderr and "Studying" not in result.stderr
