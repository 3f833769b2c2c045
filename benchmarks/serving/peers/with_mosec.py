import os

import answering
import orjson
from mosec import Server, Worker

BATCH = int(os.environ["BATCH"])


class Model(Worker):
    def __init__(self):
        self.predictor = answering.load()

    def deserialize(self, data):
        return orjson.loads(data)["inputs"]

    def serialize(self, data):
        return orjson.dumps(data)

    def forward(self, data):
        if BATCH == 1:
            return answering.answers(self.predictor, [data])[0]
        return answering.answers(self.predictor, data)


if __name__ == "__main__":
    server = Server()
    server.append_worker(Model, int(os.environ["WORKERS"]), BATCH, max_wait_time=1)
    server.run()
