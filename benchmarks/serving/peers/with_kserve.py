import os

import answering
import kserve
import orjson
import uvicorn


class Model(kserve.Model):
    def __init__(self):
        super().__init__("m")
        self.predictor, self.ready = answering.load(), True

    async def predict(self, payload, headers=None):
        # Bytes pass by FastAPI's slow encoder.
        return orjson.dumps(answering.answers(self.predictor, [payload["inputs"]])[0])


def _on_loopback(config, *arguments, _init=uvicorn.Config.__init__, **settings):
    _init(config, *arguments, **settings | {"host": "127.0.0.1", "access_log": False})


# KServe has no option for the address, and would listen on all of them.
uvicorn.Config.__init__ = _on_loopback

if __name__ == "__main__":
    kserve.ModelServer(
        http_port=int(os.environ["PORT"]),
        workers=int(os.environ["WORKERS"]),
        enable_grpc=False,
        enable_latency_logging=False,
    ).start([Model()])
