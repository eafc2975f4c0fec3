"""A process that holds one copy of the model and answers from the shared port."""

import os
import signal
import socket
import sys
import threading
from multiprocessing import parent_process
from multiprocessing.connection import Connection

import uvicorn

from borrow._utils.execution import blas_threads
from borrow.errors import BorrowError
from borrow.kernels import on_first_compile
from borrow.serving.app import create_app
from borrow.serving.guard import BoundedRequests
from borrow.serving.service import SECONDS_TO_DRAIN, Service

# Python's 5 ms would be paid each time that a quick request takes the GIL back from a slow one or a reload.
_GIL_SWITCH_SECONDS = 0.0005


def work(service: Service, listener: socket.socket, report: Connection) -> None:
    """Send `None` to `report` once the model is warm, or else the reason why it cannot be served."""
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    with blas_threads(1):
        try:
            with on_first_compile(lambda: service.say("Compiling for this machine; later runs skip this.")):
                app = create_app(service)
        except BorrowError as error:
            report.send(str(error))
            return
        config = uvicorn.Config(
            app,
            workers=1,
            http=BoundedRequests,
            ws="none",
            log_level="warning",
            access_log=False,  # addresses hold user ids
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SECONDS_TO_DRAIN,
            timeout_keep_alive=75,  # longer than a proxy's, which must be the one to close
        )
        config.load()
        report.send(None)
        uvicorn.Server(config).run([listener])


def _end_with_supervisor() -> None:
    supervisor = parent_process()
    assert supervisor is not None
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
