"""A second thread holds the GIL until the main thread's message has been answered."""

import ctypes
import gc
import threading
import time

without_gil, with_gil = ctypes.CDLL("./extension.so"), ctypes.PyDLL("./extension.so")


def wait_for_the_answer() -> None:
    """Starts while the main thread is in C, and has not called MPI yet."""
    time.sleep(0.1)
    with_gil.receive(1)


if without_gil.start() == 0:
    thread = threading.Thread(target=wait_for_the_answer)
    thread.start()
    without_gil.work_then_send(1)  # send
    thread.join()
    print("answered", gc.isenabled())
else:
    without_gil.receive(0)
    without_gil.work_then_send(0)
without_gil.stop()
