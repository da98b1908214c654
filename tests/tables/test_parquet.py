import pandas as pd
import pyarrow as pa

from hifrac.tables.writing import write_batches
from tests.tables.samples import IDS


def test_pandas_reads_exact_identifiers_when_a_later_one_is_blank(tmp_path):
    frame = pd.DataFrame({"n": [1, 2, 3]}, pd.Index(["a", "b", "c"], name="name"))
    unsigned = [2**64 - 1, 2, None]
    table = pa.Table.from_pandas(frame).append_column("objID", [IDS])
    table = table.append_column("specObjID", pa.array(unsigned, pa.uint64()))
    write_batches(tmp_path / "out.parquet", table.schema, table.to_batches(1), {})
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert found["objID"].dropna().tolist() == [IDS[0], IDS[2]]
    assert found["specObjID"].dropna().tolist() == unsigned[:2]
    pd.testing.assert_frame_equal(found[["n"]], frame)
