"""The ledger in memory. It passes the same contract suite as the one on DynamoDB."""

from collections import defaultdict, deque
from dataclasses import fields
from operator import attrgetter

from sortedcontainers import SortedSet

from redrive.aws.ledger.records import dump_record, load_record
from redrive.core.incidents.incident import Incident, counter_additions
from redrive.core.letters.change import DedupeRecord

TRANSACTION = 49

_fields_of = attrgetter(*(field.name for field in fields(Incident)))


class MemoryLedger:
    def __init__(self, call=lambda name, effect: effect(), now=lambda: 0, lag=lambda: 0):
        """Every operation goes through `call`, which is where the simulation lets things go wrong."""
        self._call, self._now, self._lag = call, now, lag
        self.letters, self.books, self.records, self.objects, self._marks = {}, {}, {}, {}, {}
        self._index, self._lagging = defaultdict(SortedSet), deque()
        self.observe = lambda changes: None

    def commit(self, changes, persistence=None):
        made = []
        for start in range(0, len(changes), TRANSACTION):
            batch = changes[start : start + TRANSACTION]
            made += self._call("transact", lambda batch=batch: self._transact(batch))
        return made

    def is_current(self, change):
        stored = self.letters.get(change.after.id)
        return (
            stored is None if change.before is None else stored and stored.revision == change.before.revision
        )

    def _transact(self, changes):
        made = [change for change in changes if self.is_current(change)]
        self.observe(made)
        visible_at = self._now() + self._lag()
        for change in made:
            letter = change.after
            self._lagging.append((visible_at, self.letters.get(letter.id), letter))
            self.letters[letter.id] = letter
            self._marks |= dict.fromkeys(change.dedupe_keys, DedupeRecord(letter.id, letter.since))
        for addition in counter_additions(made):
            if self.books.setdefault(addition.id, addition) is not addition:
                self.books[addition.id].add(addition)
        return made

    def get(self, ids, payloads=True):
        return self._call("get", lambda: [self.letters[each] for each in ids if each in self.letters])

    def find(self, prefix):
        return self._call("find", lambda: sorted(each for each in self.letters if each.startswith(prefix)))

    def entries(self, incident, state, *, after=None, newest_first=False):
        def page():
            while self._lagging and self._lagging[0][0] <= self._now():
                _, old, new = self._lagging.popleft()
                if old:
                    self._index[old.incident, old.state].discard(old.entry)
                self._index[new.incident, new.state].add(new.entry)
            bound = {"maximum" if newest_first else "minimum": after}
            found = self._index[incident, state].irange(
                **bound, inclusive=(False, False), reverse=newest_first
            )
            return [entry for _, entry in zip(range(100), found, strict=False)]

        while found := self._call("query", page):
            yield from found
            after = found[-1]

    def all_entries(self):
        ids = self._call("scan", lambda: sorted(self.letters))
        for start in range(0, len(ids), 100):
            page = self.get(ids[start : start + 100])
            yield from ((each.incident, each.state, each.entry) for each in page)

    def incidents(self, lane=""):
        def copies():
            books = (each for each in self.books.values() if each.lane.startswith(lane))
            return list(map(_copy, books))

        return self._call("incidents", copies)

    def dedupe_records(self, keys):
        return self._call("marks", lambda: {key: self._marks[key] for key in keys if key in self._marks})

    def read(self, kind, prefix=""):
        def matching():
            ids = sorted(id for each, id in self.records if each is kind and id.startswith(prefix))
            return [load_record(kind, *self.records[kind, id]) for id in ids]

        return self._call("read", matching)

    def stored(self, kind):
        """For a check, which takes no time and meets no fault."""
        return [load_record(kind, *value) for key, value in self.records.items() if key[0] is kind]

    def write(self, record):
        def swap():
            key = type(record), record.id
            if self.records.get(key, ("", 0))[1] != record.revision:
                return False
            self.records[key] = dump_record(record), record.revision + 1
            return True

        written = self._call("write", swap)
        record.revision += written
        return written

    def write_each(self, records):
        return list(map(self.write, records))

    def delete(self, record):
        self._call("delete", lambda: self.records.pop((type(record), record.id), None))

    def location_for(self, target, key):
        return f"s3://memory/{key}"

    def attach(self, key, data):
        self._call("attach", lambda: self.objects.update({key: data}))

    def attachment(self, key):
        return self._call("attachment", lambda: self.objects.get(key))

    def purge(self, locations):
        def remove():
            self.objects = {
                key: data for key, data in self.objects.items() if not key.startswith(tuple(locations))
            }

        self._call("purge", remove)


def _copy(incident):
    return Incident(*(each.copy() if isinstance(each, dict) else each for each in _fields_of(incident)))
