import shlex

import pytest

from hifrac.keywords import in_command_line_words, keyword


@pytest.mark.parametrize(
    ("python", "command_line"),
    [
        ("Give `hours=`.", "Give --hours."),
        ("`flux_limit=0.7`", "--flux-limit 0.7"),
        ("`environment=False`", "--no-environment"),
        ("`field=(150, 2.2)`", "--field 150 2.2"),
        ("`output=FILE`", "-o FILE"),
        ("`columns={'ra': 'b', 'dec': 'a'}`", "--column ra=b --column dec=a"),
        ("The column `z` has a=b.", "The column `z` has a=b."),
    ],
)
def test_the_command_line_shows_a_keyword_as_its_option(python, command_line):
    assert in_command_line_words(python) == command_line


@pytest.mark.parametrize("name", ["z spec", "it's", "a`b", "$(reboot)", "x; y"])
def test_any_column_name_can_be_pasted_into_a_shell(name):
    option = in_command_line_words(keyword("columns", {"redshift": name}))
    assert shlex.split(option) == ["--column", f"redshift={name}"]
