"""Uses a library that has its own serial stand-in for MPI, before or after the real one starts."""

import ctypes
import sys


def solve() -> int:
    """The rank that the library believes it has."""
    solver = ctypes.CDLL("./solver.so")
    solver.start()
    rank: int = solver.solve()
    solver.stop()
    return rank


ranks = [solve()] if sys.argv[1] == "before" else []
extension = ctypes.CDLL("./extension.so")
own = extension.start()
ranks.append(solve())
extension.stop()
sys.stdout.write(f"rank {own} solves as {ranks[-1]}\n")
