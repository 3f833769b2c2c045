"""As FastAPI's tutorial has it."""

from typing import Any

import answering
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
predictor = answering.load()


class Request(BaseModel):
    inputs: list[Any]


@app.post("/predict")
async def predict(request: Request) -> dict[str, Any]:
    return answering.answers(predictor, [request.inputs])[0]
