import re

from tests.support.commands import cli


def test_the_demo_finds_the_job_and_ends_the_starving(folder):
    result = cli("demo")

    assert result.status == 0, result.err
    assert "etl-nightly fills ingress" in result.out
    assert re.search(r"started hours late\.\s+From 09:\d\d\s+it\s+was\s+lent", result.out)
    before, after = re.search(r"^checkout +([\d,]+) +([\d,]+)$", result.out, re.M).groups()
    assert int(before.replace(",", "")) > 300
    assert after == "0"
    assert "etl-nightly" in (folder / "demo-report.html").read_text(encoding="utf-8")
    assert [path.name for path in folder.iterdir()] == ["demo-report.html"]
