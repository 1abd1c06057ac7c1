import re

import pytest

from sweep.claims import load_claims
from sweep.config import Loading, bundled_configs
from sweep.config_reader import load_config
from sweep.recipe import Recipe
from tests.support import ROOT, write

PAGES = {file.name: file.read_text(encoding="utf-8") for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", ["config.md", "clusters.md", "report.md"])
def test_yaml_example_is_accepted(page, tmp_path):
    file = write(tmp_path / "example.yaml", re.search(r"```yaml\n(.*?)```", PAGES[page], re.DOTALL)[1])
    assert load_claims(str(file)).claims if page == "report.md" else load_config(file, {})[0].grid.size


def test_every_key_and_bundled_config_is_documented():
    names = [*Recipe.model_fields, *Loading.model_fields, *bundled_configs()]
    assert [name for name in names if f"`{name}`" not in PAGES["config.md"]] == []


def test_readme_lists_every_page():
    assert set(re.findall(r"\(docs/(\w+\.md)", PAGES["README.md"])) == PAGES.keys() - {"README.md"}
