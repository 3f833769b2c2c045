"""Run the service under uvicorn, in this process or in several."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
from functools import partial
from threading import Thread

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from demur.api.app import Service
from demur.api.connection import GuardedConnection
from demur.api.direct import DirectConnection
from demur.bundle.layout import POLICY
from demur.errors import DemurError
from demur.logs import start_logging
from demur.monitoring.tallies import Tallies, shared_folder
from demur.schema.settings import Settings

logger = logging.getLogger(__name__)

# Together under the 10 s after which Docker kills a container.
_LAME_DUCK_SECONDS = 1
_DRAIN_SECONDS = 8
_WORKER_SILENT_SECONDS = 60


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While this end stays open too, a worker that dies during a ping is waited for in vain.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        # The kernel accepts connections for as long as any process has the listener open.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def run(settings: Settings) -> None:
    start_logging()
    if settings.workers > 1 and os.name == "nt":
        raise DemurError("--workers needs Linux or macOS. Run several services instead.")
    config = uvicorn.Config(
        partial(_worker, settings) if settings.workers > 1 else Service(settings),
        factory=settings.workers > 1,
        workers=settings.workers,
        http=DirectConnection if settings.direct else GuardedConnection,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.idle_timeout,  # type: ignore[arg-type]
        timeout_lame_duck=_LAME_DUCK_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=_WORKER_SILENT_SECONDS,
    )
    with _listen(settings.host, settings.port) as listener:
        address = f"[{settings.host}]" if ":" in settings.host else settings.host
        logger.info("Serving on http://%s:%d", address, listener.getsockname()[1])
        if not (settings.keys or settings.no_auth or settings.is_loopback):
            logger.warning("Other machines are refused until DEMUR_API_KEYS or --no-auth is set")
        if settings.workers == 1:
            uvicorn.Server(config).run([listener])
            return
        supervisor, tallies = _Supervisor(config, [listener]), Tallies(shared_folder())
        try:
            supervisor.run()
        finally:
            tallies.close()
        if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
            raise DemurError("A worker could not start. Its message is above.")


def _worker(settings: Settings) -> Service:
    start_logging()
    Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        return Service(settings)
    except DemurError as error:
        logger.error("%s", error)
        # That code ends every worker. Once some are serving, this one is just tried again.
        sys.exit(1 if Tallies(shared_folder()).read_note(POLICY) else STARTUP_FAILURE)


def _stop_with_supervisor() -> None:
    """Drain and exit once the supervisor has gone, even if it was killed with SIGKILL."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        logger.error("The supervisor has died, so this worker stops")
        os.kill(os.getpid(), signal.SIGTERM)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise DemurError(
            f"Cannot listen: {error.strerror}. Choose another --host or --port."
        ) from None
