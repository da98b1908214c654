import pytest

from hifrac import HifracError
from hifrac.fitting.recipe import read_recipe


def test_a_wrong_recipe_is_named(tmp_path):
    (tmp_path / "recipe.yaml").write_text("method: population\nsead: 3\n")
    with pytest.raises(HifracError, match="sead"):
        read_recipe(tmp_path / "recipe.yaml")
    with pytest.raises(HifracError, match="alfalfa-detected, population"):
        read_recipe("popultion")
