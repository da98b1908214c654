import pytest

from hifrac.tables.reading import load_columns


@pytest.fixture
def saved(tmp_path):
    """Write text to a file exactly as given, and return its path."""

    def save(text, name="galaxies.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def inputs_of(saved):
    """The inputs that a table's text gives, as lists. Typed and verbatim cells must agree."""

    def read(text, columns=None, need=(), **options):
        typed, verbatim = (
            {
                key: values.tolist()
                for key, values in load_columns(saved(text), columns, output=output, need=need, **options)[1].items()
            }
            for output in (None, "-")
        )
        assert repr(typed) == repr(verbatim)
        return typed

    return read
