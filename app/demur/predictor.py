"""Encode, run and decide, for one bundle."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from pydantic import ValidationError

from demur.arrays import Array, Measured
from demur.bundle.reader import Bundle, find_bundle, read_bundle
from demur.engine.devices import InvalidArgument
from demur.engine.session import Session
from demur.errors import InputError, report_as_bundle_error
from demur.inputs.choice import encoder_for
from demur.inputs.encoder import Rows
from demur.inputs.table import Table
from demur.schema.options import OptionArguments, Options, Policy
from demur.schema.requests import explain
from demur.schema.responses import Prediction
from demur.scoring.decision import Decider, Decision


class Predictor:
    """A model in this process: `Predictor("models/NAME").predict(rows)`.

    The path is a model's folder, for its newest version, or one version's.
    """

    def __init__(
        self,
        bundle: str | PathLike[str] | Bundle,
        *,
        device: str = "auto",
        cores: int | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        """`device` is auto, cpu, cuda or cuda:N. A large graph uses `cores`, or else all.

        `cuda_graphs` speeds up small batches on a GPU. While the model loads, no other thread of
        the process may then use CUDA.
        """
        # A bundle on disk never changes, so a large graph need not be kept in memory twice.
        self._source = bundle if isinstance(bundle, Bundle) else find_bundle(Path(bundle)).resolve()
        self._arguments: dict[str, Any] = {
            "device": device,
            "cores": cores,
            "cuda_graphs": cuda_graphs,
        }
        bundle = self._bundle()
        self.manifest = bundle.manifest
        with report_as_bundle_error(
            self._source if isinstance(self._source, Path) else "The bundle"
        ):
            self.encoder = encoder_for(self.manifest.inputs, bundle.tokenizer)
            self.decider = Decider(self.manifest)
            warm_up = self.encoder.encode_rows([self.manifest.example])
        self.session = Session(bundle.graph, warm_up, **self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the whole bundle, since another machine may not have its folder."""
        return partial(Predictor, **self._arguments), (self._bundle(),)

    def _bundle(self) -> Bundle:
        return self._source if isinstance(self._source, Bundle) else read_bundle(self._source)

    @property
    def device(self) -> str:
        """Where the graph really runs: `cpu`, `cuda` or `cuda:N`."""
        return self.session.device

    def predict(self, rows: Rows, **options: Unpack[OptionArguments]) -> list[Prediction]:
        """Answer each row, as `POST /predict` does. None and NaN are missing values."""
        inputs = self.encoder.encode_rows(rows)
        return self.decider.predictions(self.decide(inputs, **options)) if len(inputs) else []

    def measure(self, inputs: Array) -> Measured:
        """Run the graph on encoded rows."""
        try:
            return Measured(self.encoder.cells(inputs), self.session.run(inputs))
        except InvalidArgument as error:
            if self.manifest.inputs.kind != "tensor":
                raise
            # A user's own network may take only some values, such as an embedding's ids.
            cause = str(error).rpartition("Status Message: ")[2]
            raise InputError(f"The network cannot take a row: {cause}", ("inputs",)) from None

    def measure_table(self, table: Table) -> Measured:
        return Measured.join([self.measure(part) for part in self.encoder.encode_chunks(table)])

    def decide(self, inputs: Array, **options: Unpack[OptionArguments]) -> Decision:
        """Answer encoded rows, as arrays."""
        policy = self.policy(**options)
        return self.decider.decide(*self.measure(inputs), policy)

    def policy(self, **options: Unpack[OptionArguments]) -> Policy:
        """Fill in the defaults, and refuse what the calibration set cannot support."""
        try:
            policy = self.manifest.policy.overridden_by(Options.model_validate(options))
        except ValidationError as error:
            raise explain(error, Options) from None
        self.decider.check(policy)
        return policy
