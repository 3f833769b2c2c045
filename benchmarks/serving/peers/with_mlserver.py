"""MLServer speaks only the Open Inference Protocol, so each row's answer is a JSON string."""

import answering
import numpy as np
import orjson
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput


class Model(MLModel):
    async def load(self):
        self.predictor = answering.load()
        return True

    async def predict(self, payload):
        [tensor] = payload.inputs
        rows = tensor.data.root
        if tensor.datatype != "BYTES":
            rows = np.reshape(rows, tensor.shape)
        data = [orjson.dumps(row).decode() for row in self.predictor.predict(rows)]
        output = ResponseOutput(name="predictions", shape=[len(data)], datatype="BYTES", data=data)
        return InferenceResponse(model_name=self.name, outputs=[output])
