"""Score a file a chunk at a time: in constant memory, in order, and past bad rows."""

from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from demur.arrays import Array, Measured
from demur.engine.devices import usable_cores
from demur.errors import InputError
from demur.inputs.files.chunks import Chunk, ReadOptions
from demur.inputs.table import Table
from demur.offline.columns import Column, answer_columns
from demur.offline.sources import chunks_for
from demur.offline.writers import writing
from demur.predictor import Predictor
from demur.schema.options import Policy

_MOST_PROBABILITIES = 1_000_000


def score_file(
    predictor: Predictor,
    data: Path,
    out: Path,
    policy: Policy,
    options: ReadOptions,
    on_progress: Callable[[float], None],
) -> Counter[str]:
    """Return how many `rows` there were, and how many were `ood` and `bad`."""
    if out.exists() and data.exists() and out.samefile(data):
        raise InputError(f"--out is the file that is being read, {data}. Choose another.")
    head = predictor.manifest.head
    classes = len(head.labels) if head.task == "classification" else 1
    rows = min(options.most_rows, predictor.encoder.chunk_rows, _MOST_PROBABILITIES // classes)
    threads = 1 if predictor.session.is_large else usable_cores()
    counts: Counter[str] = Counter()
    running: deque[tuple[Chunk, Future[dict[str, Column]]]] = deque()

    def scored(chunk: Chunk, table: Table) -> dict[str, Column]:
        problems = {row: f"Line {chunk.lines[row]} {why}" for row, why in chunk.problems.items()}
        inputs = predictor.encoder.encode_table(table, problems)
        if not len(inputs):  # A file with no rows still gets its columns.
            example = predictor.decider.decide(*_stand_in(predictor), policy)
            columns = answer_columns(predictor, example, {})
            return {
                n: c._replace(values=c.values[:0], absent=c.absent[:0]) for n, c in columns.items()
            }
        decision = predictor.decider.decide(*_measured(predictor, inputs, problems), policy)
        return answer_columns(predictor, decision, problems)

    with writing(out) as write, ThreadPoolExecutor(threads) as pool:

        def write_oldest() -> None:
            chunk, future = running.popleft()
            write(chunk, columns := future.result())
            is_ood, is_bad, _ = columns["is_ood"]
            counts.update(
                rows=len(is_ood), ood=int(np.sum(is_ood & ~is_bad)), bad=int(is_bad.sum())
            )
            on_progress(chunk.done)

        for chunk, table in chunks_for(predictor.manifest, data, replace(options, most_rows=rows)):
            running.append((chunk, pool.submit(scored, chunk, table)))
            if len(running) > threads:
                write_oldest()
        while running:
            write_oldest()
    return counts


def _stand_in(predictor: Predictor) -> Measured:
    return predictor.measure(predictor.encoder.encode_rows([predictor.manifest.example]))


def _measured(predictor: Predictor, inputs: Array, problems: dict[int, str]) -> Measured:
    """Run the rows. If a user's own network fails on some, find them and note why."""
    with suppress(InputError):
        return predictor.measure(inputs)
    stand_in = _stand_in(predictor)
    parts = []
    for row in range(len(inputs)):
        try:
            parts.append(predictor.measure(inputs[row : row + 1]))
        except InputError as error:
            problems.setdefault(row, str(error))
            parts.append(stand_in)
    return Measured.join(parts)
