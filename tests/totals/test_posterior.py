import pandas as pd
import pytest

import hifrac
from benchmarks.simulated import skyserver_table, with_hi_survey
from hifrac.tables import arrow
from hifrac.totals import posterior


@pytest.mark.parametrize("name", ["in.parquet", "matched.csv"])
def test_a_large_file_gives_the_results_of_one_that_is_held(name, tmp_path, monkeypatch):
    table = with_hi_survey(skyserver_table(300)).to_pandas()
    pd.concat([table, table[:5]], ignore_index=True).to_parquet(tmp_path / "in.parquet")
    hi = table[::3][["ra", "dec", "z", "log_mhi"]]
    hifrac.match(tmp_path / "in.parquet", tmp_path / "matched.csv", hi_catalog=hi, position_error=5)
    monkeypatch.setattr(posterior, "MIXTURE_CHUNK_ROWS", 70)
    monkeypatch.setattr(arrow, "BATCH_ROWS", 110)
    monkeypatch.setattr("hifrac.report.census_page.write_census_page", lambda *_: None)

    def results():
        options = {"by": ["expAB_r", "log_mstar"], "magnitude_limit": 17.7, "area": 2600, "draws": 40}
        found = hifrac.census(tmp_path / name, tmp_path / "out", **options)
        hifrac.plan(tmp_path / name, tmp_path / "out/plan.csv", survey="fashi")
        return found.new_columns.combine_chunks(), {path.name: path.read_bytes() for path in tmp_path.glob("out/*.csv")}

    held = results()
    monkeypatch.setattr(posterior, "LARGE_FILE_BYTES", 0)
    assert results() == held
