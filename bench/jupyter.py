"""Times a Jupyter kernel. For each line on stdin, "start" or "cell", it prints how many seconds that took.

It speaks to the kernel's sockets itself. The usual client adds an event loop to each call, and sleeps at a start.
"""

from __future__ import annotations

import subprocess
import sys
import time

import zmq
from jupyter_client.manager import KernelManager


class Kernel:
    def __init__(self) -> None:
        context = zmq.Context()
        context.setsockopt(zmq.RECONNECT_IVL, 2)  # or a start would be seen up to 100 ms late
        self.manager = KernelManager(context=context)
        self.manager.start_kernel(stderr=subprocess.DEVNULL)
        self.shell = self.manager.connect_shell()
        self.iopub = self.manager.connect_iopub()

    def run(self) -> None:
        """Returns at the reply to a cell."""
        request = {"code": "1 + 1", "silent": False, "store_history": True, "allow_stdin": False}
        self.manager.session.send(self.shell, "execute_request", request)
        if self.manager.session.recv(self.shell, mode=0)[1]["content"]["status"] != "ok":
            raise RuntimeError("the cell failed")

    def await_result(self) -> None:
        """Returns when the last cell's result has come, and the kernel has said that nothing follows."""
        for awaited in "execute_result", "status":
            while self.manager.session.recv(self.iopub, mode=0)[1]["msg_type"] != awaited:
                pass

    def stop(self) -> None:
        self.shell.close(linger=0)
        self.iopub.close(linger=0)
        self.manager.shutdown_kernel(now=True)


def main() -> None:
    warm = Kernel()
    try:
        warm.run()
        while warm.iopub.poll(500):
            warm.iopub.recv_multipart()
        for line in sys.stdin:
            began = time.perf_counter()
            kernel = warm if line == "cell\n" else Kernel()
            kernel.run()
            if kernel is warm:
                kernel.await_result()
            took = time.perf_counter() - began
            if kernel is not warm:
                kernel.stop()
            print(took, flush=True)
    finally:
        warm.stop()


main()
