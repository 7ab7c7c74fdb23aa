import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_template_and_asset_goes_into_the_wheel():
    patterns = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]["*"]
    files = [path for package in ("advisor", "models") for path in (ROOT / package).rglob("[!.]*") if path.is_file()]
    assets = [path for path in files if path.suffix != ".py" and path.parent.name != "__pycache__"]
    assert assets
    assert [path for path in assets if not any(map(path.match, patterns))] == []
    assert [path for path in assets if not path.with_name("__init__.py").exists()] == []
