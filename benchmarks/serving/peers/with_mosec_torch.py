"""mosec with the BACKBONE in eager float16 torch and a linear head, with no OOD detector."""

import base64
import io
import os

import numpy as np
import orjson
from mosec import Server, Worker
from PIL import Image

BACKBONE, BATCH = os.environ["BACKBONE"], int(os.environ["BATCH"])
IS_TEXT = BACKBONE.startswith("sentence-transformers/")


def decode_request(body):
    [row] = orjson.loads(body)["inputs"]
    if IS_TEXT:
        return row
    image = Image.open(io.BytesIO(base64.b64decode(row)))
    return np.asarray(image.convert("RGB").resize((224, 224)))


class Decoder(Worker):
    def deserialize(self, data):
        return decode_request(data)

    def forward(self, data):
        return data


class Model(Worker):
    def __init__(self):
        import torch
        from transformers import AutoModel, AutoTokenizer

        torch.set_grad_enabled(False)
        torch.set_num_threads(1)
        self.torch = torch
        self.model = AutoModel.from_pretrained(BACKBONE, dtype=torch.float16).cuda().eval()
        self.head = torch.nn.Linear(self.model.config.hidden_size, 10).half().cuda()
        self.tokenizer = AutoTokenizer.from_pretrained(BACKBONE) if IS_TEXT else None
        # mosec runs its examples before it takes traffic.
        row = "warm up" if IS_TEXT else np.zeros((224, 224, 3), np.uint8)
        self.example = [row] * BATCH if BATCH > 1 else row

    def deserialize(self, data):
        return decode_request(data)

    def serialize(self, data):
        return orjson.dumps(data)

    def forward(self, data):
        rows = data if BATCH > 1 else [data]
        with self.torch.inference_mode():
            if IS_TEXT:
                batch = self.tokenizer(rows, padding=True, truncation=True, return_tensors="pt")
                states = self.model(**batch.to("cuda")).last_hidden_state
                features = (states * batch["attention_mask"][:, :, None]).sum(dim=1)
            else:
                pixels = self.torch.from_numpy(np.stack(rows)).cuda().permute(0, 3, 1, 2)
                features = self.model(pixel_values=pixels.half() / 64 - 2).pooler_output
            probabilities = self.head(features).softmax(dim=1).tolist()
        answers = [{"predictions": [row]} for row in probabilities]
        return answers if BATCH > 1 else answers[0]


if __name__ == "__main__":
    server = Server()
    if BATCH > 1 and not IS_TEXT:
        server.append_worker(Decoder, max(1, os.cpu_count() // 2))
    server.append_worker(Model, int(os.environ["WORKERS"]), BATCH, max_wait_time=2)
    server.run()
