import sys

import pytest

from tests.processes import eventually, serving

PROGRAM = """
from demur.cli.main import main
from demur.monitoring.drift.monitor import DriftMonitor
from demur.monitoring.instruments import Counter, Histogram

def raise_error(*_):
    raise OSError("No space left on device")

Counter.add = Histogram.observe = DriftMonitor.flush = raise_error
if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_requests_are_answered_when_recording_their_metrics_raises(workspace, tmp_path, workers):
    (script := tmp_path / "serve.py").write_text(PROGRAM)
    command = [sys.executable, script, "serve", "--port", "0"]
    with serving(workspace.models / "machines", command, workers=workers) as server:
        bodies = [[[2, 15]], [[2, 15]] * 2000, [[2, "fast"]], [[2, 15]]]

        statuses = [server.predict(inputs=rows).status_code for rows in bodies]

        assert statuses == [200, 200, 422, 200]
        assert server.http.get("/metrics").status_code == 200
        eventually(lambda: "Recording metrics failed" in server.log.read_text())
