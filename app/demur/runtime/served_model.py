"""One version of one model, behind its scheduler and its metrics."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

from demur.engine.devices import has_driver
from demur.monitoring.instruments import Sample, gauge
from demur.monitoring.model_metrics import ModelMetrics
from demur.monitoring.tallies import Tallies
from demur.predictor import Predictor
from demur.runtime.batch import ModelBatch
from demur.runtime.batcher import Capacity
from demur.runtime.rules import Rules
from demur.runtime.scheduler import Scheduler
from demur.schema.policy_file import ModelPolicy
from demur.schema.settings import Settings

_TIMED_ROWS = 32


class ServedModel:
    def __init__(
        self,
        name: str,
        version: str,
        predictor: Predictor,
        tallies: Tallies,
        settings: Settings,
        cores: int,
    ) -> None:
        self.name, self.version, self.predictor = name, version, predictor
        self.rules = Rules(predictor, ModelPolicy())
        self.metrics = ModelMetrics(name, version, predictor.manifest, tallies)
        session = predictor.session
        expects_gpu = settings.expect_gpu or (settings.device == "auto" and has_driver())
        self._lacks_gpu = expects_gpu and session.device == "cpu"
        is_light = predictor.manifest.inputs.kind == "table" and not session.is_large
        capacity = Capacity(
            is_light,
            # One run fills the device, and meanwhile a second thread decodes the next batch.
            2 if session.is_large or session.device != "cpu" else cores,
            settings.max_wait,
            settings.max_queue_rows,
            session.max_cpu_rows,
        )
        rows = [predictor.manifest.example] * (_TIMED_ROWS if is_light else 1)
        started = perf_counter()
        predictor.predict(rows)
        seconds = (perf_counter() - started) / predictor.encoder.work(rows)
        new_batch = partial(ModelBatch, predictor, self.metrics)
        self.scheduler = Scheduler(
            predictor.encoder, new_batch, capacity, seconds, self.metrics.queued_rows.fill
        )

    def samples(self, *, in_service: bool) -> Iterator[tuple[str, Sample]]:
        labels, predictor = self.metrics.labels, self.predictor
        yield from self.metrics.samples()
        info = {"task": predictor.manifest.head.task, "device": predictor.device}
        yield gauge("demur_model_info", labels | info, 1)
        yield gauge("demur_model_in_service", labels, in_service)
        yield gauge("demur_ood_level", labels, self.rules.policy.ood_level)
        yield gauge("demur_coverage_level", labels, self.rules.policy.coverage)
        yield gauge("demur_gpu_missing", labels, self._lacks_gpu)
