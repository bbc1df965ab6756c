import signal
import threading
import time

import pytest

from redrive.aws.clients import CONNECTIONS, in_parallel


def test_after_ctrl_c_no_call_that_was_still_queued_is_made():
    made, go_on = [], threading.Event()

    def call(number):
        made.append(number)
        if number == 0:
            time.sleep(0.2)  # Until all are queued.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        go_on.wait(10)

    with pytest.raises(KeyboardInterrupt):
        in_parallel(call, range(5 * CONNECTIONS))
    go_on.set()
    in_parallel(str, range(2))  # These are behind any that are left.
    assert len(made) <= CONNECTIONS
