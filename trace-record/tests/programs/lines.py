"""Calls whose paths are Python's own lines. The test knows these lines by their comments."""

import ctypes
import threading

from mpi4py import MPI
from mpi4py.util import pkl5

world = MPI.COMM_WORLD


def inner() -> None:
    world.Barrier()  # barrier


def outer() -> None:
    inner()  # inner


outer()  # outer
pkl5.Intracomm(world).send(None, MPI.PROC_NULL)  # send
ctypes.CDLL(None).trace_record_begin(b"phase")  # phase
ctypes.CDLL(None).trace_record_end(b"phase")

thread = threading.Thread(target=world.Dup)
thread.start()
thread.join()
