"""demur with its drift detector cut out, to show what that costs."""

from demur.cli.main import main
from demur.monitoring.drift.monitor import DriftMonitor

DriftMonitor.observe = lambda *_: None
main()
