"""python -m benchmarks.media DATA [CASE...]: print one line of JSON for each run.

DATA holds `images/` and `text/`. Fashion-MNIST comes from Debian's dataset-fashion-mnist.
"""

import argparse
import json
from pathlib import Path

from benchmarks.media import data
from benchmarks.media.runs import METHODS, run

CASES = {
    "mnist": (data.mnist, list(METHODS)),
    "long-tailed": (data.long_tailed_mnist, ["default", "plain", "EDL"]),
    "clinc150": (lambda *at: data.intents(at[0], "clinc150", at[1]), ["default"]),
    "unseen-mnist": (lambda *at: data.with_unseen(data.mnist(*at), 3), ["default"]),
    "unseen-cifar": (lambda *at: data.with_unseen(data.cifar(*at), 3), ["default"]),
    "unseen-banking77": (
        lambda *at: data.with_unseen(data.intents(at[0], "banking77", at[1]), 19),
        ["default"],
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("cases", nargs="*", default=list(CASES))
parser.add_argument("--seeds", type=int, nargs="+", default=[0])
parser.add_argument("--methods", nargs="+", default=list(METHODS))
arguments = parser.parse_args()
for name in arguments.cases:
    load, methods = CASES[name]
    for seed in arguments.seeds:
        for method in (method for method in methods if method in arguments.methods):
            with_peers = name not in ("mnist", "long-tailed")
            figures = run(load(arguments.data, seed), method, with_peers=with_peers)
            line = {"case": name, "method": method, "seed": seed} | figures
            print(json.dumps(line, ensure_ascii=False), flush=True)
