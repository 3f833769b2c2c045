"""What every request passes first: its id, the check of access, and then refusals and the log."""

import logging
from functools import partial
from time import monotonic, perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.api.access import Access
from demur.api.exchange import Exchange, Reply
from demur.api.predict import Predict
from demur.api.problems import refusal
from demur.errors import RequestError
from demur.logs import log_failure
from demur.monitoring.metrics import Metrics
from demur.runtime.batcher import Waiter
from demur.schema.settings import Settings

logger = logging.getLogger("demur.requests")

_REFUSALS_LOGGED_A_SECOND = 20


class Front:
    """`POST /predict` goes straight to `predict`, past FastAPI's router."""

    def __init__(self, settings: Settings, metrics: Metrics, predict: Predict) -> None:
        self._metrics, self._predict = metrics, predict
        self._access = Access(settings)
        self._logs_all = settings.access_log
        self._second, self._logged = 0, 0

    def middleware(self, app: ASGIApp) -> ASGIApp:
        return partial(self._serve, app)

    def start(self, exchange: Exchange, body: bytes, waiter: Waiter) -> None:
        """Take a `POST /predict` whose body is all there. `waiter` gets the reply or the error."""
        try:
            self._access.require(exchange)
            self._predict.start(exchange, body, waiter)
        except Exception as error:
            waiter.set_exception(error)

    def answered(self, exchange: Exchange, status: int) -> None:
        if self._logs_all:
            self._log(exchange, status)

    def refused(self, exchange: Exchange, error: Exception) -> Reply:
        known = error if isinstance(error, RequestError) else None
        shown = known or RequestError(
            f"The service failed. Its log has request {exchange.id.decode()}."
        )
        reply = refusal(shown, exchange.method, exchange.path)
        try:
            (exchange.model.metrics if exchange.model else self._metrics).errors[shown.cause].add()
        except Exception:
            log_failure("Recording metrics")
        # A flood of refusals must not become a flood of lines. The metrics count them all.
        second = int(monotonic())
        self._second, self._logged = second, self._logged + 1 if second == self._second else 1
        if self._logs_all or self._logged <= _REFUSALS_LOGGED_A_SECOND:
            self._log(exchange, reply.status, shown.cause, None if known else error)
        return reply

    async def _serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        scope["exchange"] = exchange = Exchange(scope, scope["method"], path)
        exchange.receive = receive

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", exchange.id)]
                self.answered(exchange, message["status"])
            await send(message)

        try:
            self._access.require(exchange)
            if (exchange.method, path) != ("POST", "/predict"):
                await app(scope, receive, send_with_id)
                return
            reply = await self._predict(exchange)
            self.answered(exchange, reply.status)
        except ClientDisconnect:
            return
        except Exception as error:
            reply = self.refused(exchange, error)
        finally:
            exchange.release()
            del scope["exchange"]
        headers = exchange.headers_of(reply)
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    def _log(
        self, exchange: Exchange, status: int, cause: str = "", error: Exception | None = None
    ) -> None:
        # The route's pattern, since the path itself is the caller's text.
        route = getattr(exchange.scope.get("route"), "path", None)
        fields = {
            "request_id": exchange.id.decode(),
            "route": route or ("/predict" if exchange.path == "/predict" else None),
            "status": status,
            "seconds": round(perf_counter() - exchange.started, 6),
        }
        fields |= exchange.model.metrics.labels if exchange.model else {}
        fields |= {"cause": cause} if cause else {}
        level = logging.ERROR if error else logging.WARNING if cause else logging.INFO
        logger.log(
            level, "Refused" if cause else "Answered", exc_info=error, extra={"fields": fields}
        )
