"""Score a folder of Parquet files on Dask: score_on_dask.py BUNDLE FOLDER OUT [SCHEDULER]"""

import sys
from pathlib import Path

import dask.dataframe as dd
from dask.distributed import Client

import demur


def scored(frame, predictor):
    answers = predictor.predict(frame[list(predictor.manifest.example)].to_dict("records"))
    is_classifier = predictor.manifest.head.task == "classification"
    return frame.assign(
        prediction=[answer["prediction"] for answer in answers],
        is_ood=[answer["ood"]["is_ood"] for answer in answers],
    ).astype({"prediction": "string" if is_classifier else float, "is_ood": bool})


if __name__ == "__main__":
    bundle, folder, out, *scheduler = sys.argv[1:]
    predictor, rows = demur.Predictor(Path(bundle)), dd.read_parquet(folder)
    with Client(*scheduler, **{} if scheduler else {"dashboard_address": None}) as client:
        # A Predictor pickles with its bundle, so workers need no access to the models' folder.
        shared = client.scatter(predictor, broadcast=True, hash=False)
        layout = scored(rows.head(0), predictor)
        rows.map_partitions(scored, shared, meta=layout).to_parquet(out)
