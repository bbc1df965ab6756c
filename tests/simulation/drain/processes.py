"""Processes and threads on a virtual clock. A seed decides who runs next."""

import heapq
import itertools
from types import SimpleNamespace

from greenlet import getcurrent, greenlet

from redrive.flows.drain.threads import Threads
from redrive.flows.ports import Clock
from tests.simulation.scheduler import START


class Machine:
    def __init__(self, random):
        self.random, self.now = random, START
        self._timers, self._order = [], itertools.count()

    def at(self, seconds, callback):
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), callback))

    def run(self, until, most_seconds):
        self.loop, deadline = getcurrent(), self.now + most_seconds
        while not until():
            assert self._timers, "every thread is waiting for another"
            self.now, _, callback = heapq.heappop(self._timers)
            assert self.now < deadline, "it never ends"
            callback()

    def pass_time(self, seconds):
        passed = []
        self.at(seconds, lambda: passed.append(True))
        self.run(lambda: passed, seconds + 1)


class Process:
    def __init__(self, machine, clock_ahead=0):
        self.machine, self.has_ended, self.status = machine, False, 0
        self.clock = Clock(lambda: machine.now + clock_ahead, self.sleep)
        self.threads = Threads(
            self.start, lambda size: _Pool(self), lambda: _Event(self), lambda: _Condition(self)
        )
        self.locks_held = 0
        self._blocked = set()

    def start(self, work):
        joining = []

        def run():
            work()
            self.wake(joining)

        thread = greenlet(run, self.machine.loop)
        self.machine.at(0, lambda: self.has_ended or thread.switch())
        return SimpleNamespace(
            is_alive=lambda: not thread.dead,
            join=lambda timeout=None: thread.dead or self.block(joining, timeout),
        )

    def end(self, status=0):
        """No thread of it is woken again, so no `finally` runs: a killed process cleans nothing up."""
        self.has_ended, self.status = True, status

    def sleep(self, seconds):
        self.block([], seconds + 1e-6)

    def block(self, waiting, timeout=None):
        """Until someone wakes `waiting`, or the timeout."""
        assert not self.locks_held, "it waits while it holds a lock"
        thread, woken = getcurrent(), []

        def resume():
            if not (woken or self.has_ended):
                woken.append(True)
                thread.switch()

        waiting.append(resume)
        if timeout is not None:
            self.machine.at(timeout, resume)
        self._blocked.add(thread)  # Or the garbage collector would unwind it.
        self.machine.loop.switch()
        self._blocked.remove(thread)
        if resume in waiting:
            waiting.remove(resume)

    def wake(self, waiting, most=None):
        for resume in waiting[:most]:
            self.machine.at(0, resume)
        del waiting[:most]


class _Event:
    def __init__(self, process):
        self._process, self._waiting, self._is_set = process, [], False

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        self._process.wake(self._waiting)

    def clear(self):
        self._is_set = False

    def wait(self, timeout=None):
        if not self._is_set:
            self._process.block(self._waiting, timeout)
        return self._is_set


class _Condition:
    """Nobody waits while holding one, so it is always free. Others may get in just before it is taken."""

    def __init__(self, process):
        self._process, self._waiting = process, []

    def __enter__(self):
        process = self._process
        if not process.locks_held and process.machine.random.random() < 0.05:
            process.sleep(process.machine.random.uniform(0, 0.005))
        process.locks_held += 1

    def __exit__(self, *_):
        self._process.locks_held -= 1

    def wait(self):
        self._process.locks_held -= 1
        try:
            self._process.block(self._waiting)
        finally:
            self._process.locks_held += 1

    def notify(self, n=1):
        self._process.wake(self._waiting, n)

    def notify_all(self):
        self._process.wake(self._waiting)


class _Pool:
    def __init__(self, process):
        self._process = process

    def submit(self, call, *arguments):
        results = []
        thread = self._process.start(lambda: results.append(call(*arguments)))

        def result():
            thread.join()
            return results[0]

        return SimpleNamespace(result=result)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def map(self, call, inputs, while_waiting=None):
        return [future.result() for future in [self.submit(call, each) for each in inputs]]
