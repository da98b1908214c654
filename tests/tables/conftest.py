import numpy as np
import pytest
from astropy.table import Column, MaskedColumn, Table


@pytest.fixture
def astronomers_table():
    return Table(
        [
            MaskedColumn([2**62 + 1, 2, 3], "id", mask=[False, True, False], description="Identifier"),
            Column(np.array([9.5, 10, 11], ">f4"), "log_mstar"),
            Column([0.5, 1, 2], "r50", unit="arcmin"),
            Column(np.arange(12.0).reshape(3, 2, 2), "profile"),
            Column(np.array([1, 2, 60000], np.uint16), "count"),
            Column(["a", "bb", "ccc"], "name"),
        ]
    )
