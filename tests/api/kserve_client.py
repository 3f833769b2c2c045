"""Call the service at argv[1] with KServe's client, and print what it got. Run in KServe's venv."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def main(url):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    found = [await client.is_server_ready(url), await client.is_model_ready(url, "machines")]
    for binary in (False, True):
        tensor = InferInput("inputs", [2, 2], "FP64")
        tensor.set_data_from_numpy(np.array([[2.0, 15], [900, 15]]), binary_data=binary)
        request = InferRequest("machines", [tensor], parameters={"binary_data_output": binary})
        response = await client.infer(url, request, model_name="machines")
        is_ood, prediction = (
            response.get_output_by_name(n).as_numpy() for n in ("is_ood", "prediction")
        )
        found.append({"is_ood": is_ood.tolist(), "prediction": prediction[0].tolist()})
    print(json.dumps(found))


asyncio.run(main(sys.argv[1]))
