import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.tables import trees


def test_the_dask_example_scores_a_parquet_folder_on_a_local_cluster(
    workspace, classifier, tmp_path
):
    rows = trees(300, seed=13)
    rows[150]["height"] = 9000.0
    (tmp_path / "in").mkdir()
    for part in range(3):
        pq.write_table(
            pa.Table.from_pylist(rows[100 * part :][:100]), tmp_path / f"in/{part}.parquet"
        )
    script = Path(__file__).parents[1] / "examples/score_on_dask.py"

    subprocess.run(
        [sys.executable, script, workspace.models / "trees", "in", "out"], cwd=tmp_path, check=True
    )

    found = pq.read_table(tmp_path / "out")
    assert found["prediction"].to_pylist() == [
        row["prediction"] for row in classifier.predict(rows)
    ]
    assert found["is_ood"][150].as_py()
