"""python -m benchmarks.drift TABLES PART --out FOLDER: print one part's table."""

import argparse
from pathlib import Path

from benchmarks.drift import independent, ordered

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", type=Path)
parser.add_argument("part", choices=["false-alarms", "delays", "ordered"])
parser.add_argument("--out", type=Path, default=Path("results"), help="Bundles are kept here.")
parser.add_argument("--trials", type=int, default=20, help="For each table.")
parser.add_argument("--phase", type=int, default=3, help="Which fortnights are held out, 0 to 4.")
parser.add_argument("--no-peers", action="store_true")
arguments = parser.parse_args()
if arguments.part == "ordered":
    ordered.run(arguments.tables, arguments.out, arguments.phase)
else:
    worlds = independent.worlds(arguments.tables, arguments.out)
    if arguments.part == "delays":
        independent.delays(worlds, arguments.trials, not arguments.no_peers)
    else:
        independent.false_alarms(worlds, arguments.trials)
