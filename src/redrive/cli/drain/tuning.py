"""Prepares the process for a drain."""

import contextlib
import gc
import os
import random
import sys

_FEWEST_MESSAGES = 2000
_DESCRIPTORS = 4096  # macOS begins with 256, and a drain at full speed has nearly that many connections.


def tune_for(messages: int) -> None:
    """Call it before any thread starts, since only those that start later are held to one core."""
    _allow_more_descriptors()
    if messages >= _FEWEST_MESSAGES:
        _save_cpu()


def _allow_more_descriptors() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        if 0 <= soft < allowed:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _save_cpu() -> None:
    # Letters hold no cycles, and looking for some among them takes a tenth of the time.
    gc.freeze()
    gc.set_threshold(50_000)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            # Threads that pass the GIL from core to core cost half as much again as threads that share one.
            os.sched_setaffinity(0, {random.choice(sorted(os.sched_getaffinity(0)))})
            # Or a thread whose reply has come would interrupt the running one, only to wait for the GIL.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
