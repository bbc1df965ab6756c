"""The ledger in memory, behind DynamoDB's limits. Its writer and its retries are the real ones."""

from collections import Counter
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from weakref import WeakKeyDictionary

from botocore.exceptions import ClientError, ReadTimeoutError
from greenlet import getcurrent

from redrive.aws.ledger import schema, throttling
from redrive.aws.ledger.payloads import Payloads
from redrive.aws.ledger.records import RECORD_TYPES, dump_record
from redrive.aws.ledger.transactions import LetterWriter
from redrive.core.deployment.limits import RECORDING_TIME
from redrive.flows.ports import Clock, LedgerBusy
from tests.simulation.capacity import ItemWrite, Limits, Partitions, partition_of, units_of
from tests.simulation.memory import MemoryLedger
from tests.simulation.scheduler import Outage

_S3_CALLS = ("attach", "attachment", "purge")
_WRITE_SPELLS = [("writes_refused", True), ("letters_refused", True)]
_SPELLS = [("refused", 0.5), ("refused", 1), *_WRITE_SPELLS]
_NO_BUCKET = Payloads(None, lambda: "unused")  # The simulation's letters all fit in their items.


class Busy(LedgerBusy, Outage):
    """If nothing handles it, it ends its invocation as any failure of the ledger does."""


def tight_limits(random):
    """A seed has a few dozen letters, so its table must be small to push back."""
    return Limits(random.choice([5, 20, 100]), random.choice([0.25, 1, 5]), random.choice([0, 0.5, 1]))


def push_back(simulation, seconds):
    """For so long, the table stays small, and there are spells in which DynamoDB refuses whole calls."""
    random, limits, ends_at = simulation.random, simulation.ledger.limits, simulation.now + seconds

    def spell(kinds=_SPELLS, lengths=(5, 30, 200)):
        name, value = random.choice(kinds)
        setattr(limits, name, value)
        simulation.scheduler.sleep(min(random.choice(lengths), max(0, ends_at - simulation.now)))
        setattr(limits, name, 0)

    def after_a_send(target, call, reply_lost, on_call=simulation.on_call):
        """One spell begins when it hurts most."""
        on_call(target, call, reply_lost)
        if not call.error and simulation.now < ends_at and random.random() < 0.3:
            simulation.on_call = on_call
            simulation.at(0, lambda: spell(_WRITE_SPELLS, lengths=(30, 200, 200)))

    simulation.on_call = after_a_send
    for _ in range(random.randint(0, 2)):
        simulation.at(random.uniform(0, seconds), spell)
    simulation.at(seconds, lambda: setattr(limits, "partition_units", Limits().partition_units))


class LimitedLedger(MemoryLedger):
    def __init__(self, scheduler, limits, lag):
        super().__init__(self._call_until_unthrottled, lambda: scheduler.now, lag)
        self.limits, self._scheduler, self._random = limits, scheduler, scheduler.random
        self.units, self.transactions = Counter(), Counter()  # Of writes that were made; by outcome.
        self._clock = Clock(self._now, scheduler.sleep)
        self._partitions = Partitions(limits, self._now)
        self._items, self._locked_until, self._tokens = {}, {}, set()
        self._rates = WeakKeyDictionary()  # Each invocation is a process of its own.

    def commit(self, changes, persistence=None):
        invocation = getcurrent()
        by_id = {change.after.id: change for change in changes}
        db = SimpleNamespace(transact_write_items=partial(self._transact_write_items, by_id))
        rate = self._rates.setdefault(invocation, throttling.WriteRate(self._random))
        writer = LetterWriter(
            db,
            schema.LETTERS,
            schema.BOOKS,
            _NO_BUCKET,
            86400,
            rate,
            self._clock,
            self._random,
            self._together,
        )
        try:
            return writer.commit(changes, persistence)
        except LedgerBusy as busy:
            had_time = self._now() < invocation.deadline - RECORDING_TIME
            assert not (invocation.unrecorded and had_time), "3: it gave up recording what it had sent"
            raise Busy(busy.made) from None

    def write(self, record):
        stored_as = RECORD_TYPES[type(record)]
        partition = partition_of(stored_as.table, stored_as.partition)

        def admit():
            units = units_of(len(dump_record(record)) + 100)
            if self.limits.writes_refused or not self._partitions.has(partition, units):
                raise self._throttled("PutItem")
            self._partitions.spend(partition, units)

        with _as_outage():
            throttling.call_until_unthrottled(admit, self._clock, self._random)
        return super().write(record)

    def _call_until_unthrottled(self, name, effect):
        def call():
            if name not in _S3_CALLS and self._is_refused():
                raise self._throttled(name)
            return self._scheduler.call(name, effect)

        with _as_outage():
            return throttling.call_until_unthrottled(call, self._clock, self._random)

    def _is_refused(self):
        return self.limits.refused and self._random.random() < self.limits.refused

    def _throttled(self, operation):
        self._scheduler.injected["throttled call"] += 1
        return ClientError({"Error": {"Code": self._random.choice(throttling.THROTTLING_CODES)}}, operation)

    def _together(self, send, transactions):
        """Side by side, so they take as long as the largest."""
        replies = [send(each) for each in transactions]
        self._scheduler.sleep(max(_latency(each.actions) for each in transactions))
        return replies

    def _transact_write_items(self, changes, TransactItems, ClientRequestToken):
        assert len(TransactItems) <= 100
        if self.limits.writes_refused or self._is_refused():
            raise self._throttled("TransactWriteItems")
        try:
            self._scheduler.call("transact", lambda: self._apply(changes, TransactItems, ClientRequestToken))
        except Outage:
            raise ReadTimeoutError(endpoint_url="dynamodb") from None

    def _apply(self, changes, actions, token):
        if token in self._tokens:
            return
        writes = [ItemWrite(action, self._items) for action in actions]
        assert len({write.key for write in writes}) == len(writes), "two actions on one item"
        spent, index_spent = Counter(), Counter()
        codes = [self._prepare(write, changes.get(write.key[2]), spent, index_spent) for write in writes]
        if set(codes) != {"None"}:
            for partition, units in spent.items():
                self._partitions.spend(partition, units * self.limits.charged_on_cancel)
            self.transactions["cancelled"] += 1
            self._scheduler.injected["throttled transaction"] += "ThrottlingError" in codes
            reasons = [{"Code": code} for code in codes]
            reply = {"Error": {"Code": "TransactionCanceledException"}, "CancellationReasons": reasons}
            raise ClientError(reply, "TransactWriteItems")

        for partition, units in (spent + index_spent).items():
            self._partitions.spend(partition, units)
            self.units[partition[0]] += units
        for write in writes:
            self._items[write.key] = write.item
            if write.key[0] == schema.BOOKS:  # Only counters are shared.
                self._locked_until[write.key] = self._now() + _latency(actions)
        self._tokens.add(token)
        self.transactions["written"] += 1
        self._transact(
            [changes[write.key[2]] for write in writes if write.key[2] in changes and "status" in write.item]
        )

    def _prepare(self, write, change, spent, index_spent):
        """The action's cancellation reason. It adds the units that the action would take to the sums."""
        if self.limits.letters_refused and write.index_units:
            return "ThrottlingError"
        needs = [(spent, write.units), (index_spent, write.index_units)]
        for sums, wanted in needs:
            if not all(self._partitions.has(each, units, sums[each]) for each, units in wanted.items()):
                return "ThrottlingError"
        for sums, wanted in needs:
            sums.update(wanted)
        if self._locked_until.get(write.key, 0) > self._now():
            return "TransactionConflict"
        is_stale = change and "status" in write.item and not self.is_current(change)
        return "ConditionalCheckFailed" if is_stale else "None"


def _latency(actions):
    return 0.02 + 0.0006 * len(actions)


@contextmanager
def _as_outage():
    try:
        yield
    except LedgerBusy:
        raise Busy from None
