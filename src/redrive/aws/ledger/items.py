"""The stored form of letters and counters. docs/reference/ledger.md describes it.

Whatever a release has stored must open in every later one: add fields with defaults, and raise
FORMAT, with a migration here, for any other change.
"""

import json
import zlib
from collections import Counter
from typing import TYPE_CHECKING, Any

from redrive.aws.ledger.fields import OMIT, Field, Format, omit_if_empty, to_json
from redrive.aws.ledger.schema import BY_INCIDENT, PARTITION_KEY, SORT_KEY
from redrive.core.errors import RedriveError
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Cause, HoldScope, Origin, State
from redrive.core.letters.letter import HistoryStep, IndexEntry, Letter, LetterContent
from redrive.core.letters.message import Attribute, Message

if TYPE_CHECKING:
    from types_boto3_dynamodb.type_defs import AttributeValueTypeDef, UpdateTypeDef

Item = dict[str, "AttributeValueTypeDef"]

FORMAT = 1
VERSION: "AttributeValueTypeDef" = {"N": str(FORMAT)}
SHORTEST_PREFIX = 4
GONE: "AttributeValueTypeDef" = {"N": "-1"}  # The revision of a letter that retention is removing.
INDEX_SHARDS = 8  # One index key takes about 1,000 writes a second.
_LONGEST_SORT_KEY = 1024


def _load_history(rows: list[list[Any]]) -> tuple[HistoryStep, ...]:
    return tuple(HistoryStep(at=row[0], state=State(row[1]), note=row[2], times=row[3]) for row in rows)


def _dump_history(history: tuple[HistoryStep, ...]) -> list[list[Any]]:
    return [[step.at, step.state, step.note, step.times] for step in history]


# The JSON in a letter's `status`. Its id, revision and content are attributes of the item itself.
STATUS = Format(
    Field("queue", "queue"),
    Field("target", "target"),
    Field("origin", "origin", Origin),
    Field("sender", "sender"),
    Field("cause", "cause", Cause),
    Field("signature", "signature"),
    Field("state", "state", State),
    Field("since", "since"),
    Field("sent", "sent"),
    Field("size", "size"),
    Field("history", "history", _load_history, _dump_history),
    Field("attempts", "attempts", dump=omit_if_empty),
    Field("crashes", "crashes", dump=omit_if_empty),
    Field("tried_at", "tried_at", dump=omit_if_empty),
    Field("due", "due", dump=omit_if_empty),
    Field("twin", "duplicate_of", dump=omit_if_empty),
    Field("job", "job", dump=omit_if_empty),
    Field("place", "location", dump=omit_if_empty),
    Field("left", "old_location", dump=omit_if_empty),
    Field("erased", "erased", dump=omit_if_empty),
    Field("turn", "fifo_sequence", dump=omit_if_empty),
    Field("delivered_to", "delivered_to", dump=omit_if_empty),
    Field("handed_over_as", "handed_over_as", dump=omit_if_empty),
    Field("tokens_spent", "tokens_spent", dump=omit_if_empty),
    Field("team", "team", dump=omit_if_empty),
    Field("failed_sends", "failed_sends", dump=omit_if_empty),
    Field("short_key", "has_short_key", dump=omit_if_empty),
    Field(
        "holds",
        "hold_scope",
        HoldScope,
        lambda scope: OMIT if scope is HoldScope.LANE else scope,
        if_absent=HoldScope.LANE,
    ),
)


def key(partition: str, sort: str) -> Item:
    return {PARTITION_KEY: {"S": partition}, SORT_KEY: {"S": sort}}


def letter_key(letter_id: str) -> Item:
    # Partitioned by the first characters, so that a prefix of an id can be looked up.
    return key(letter_id[:SHORTEST_PREFIX], letter_id)


def check_format(item: Item) -> None:
    if (found := int(item["v"]["N"])) > FORMAT:
        raise RedriveError(f"The ledger is in format {found}, and this Redrive reads {FORMAT}. Upgrade it.")


def index_partition(incident: str, state: State, shard: int) -> str:
    return f"{incident}#{state}#{shard}"


def shard_of(letter: Letter) -> int:
    return int(letter.id[-2:], 16) % INDEX_SHARDS


def dump_entry(entry: IndexEntry) -> str:
    region = "-" if entry.region is None else entry.region
    text = f"{entry_prefix(entry)}#{entry.size}#{region}"
    if entry.sender_key or entry.delivered_to:
        text += f"#{entry.sender_key}#{int(entry.tried)}#{entry.delivered_to}"
    return text[:_LONGEST_SORT_KEY]


def entry_prefix(entry: IndexEntry) -> str:
    """The part of a sort key that stays the same through all of a letter's revisions."""
    return f"{entry.since:014.3f}#{entry.sent:014.3f}#{entry.id}"


def load_entry(text: str) -> IndexEntry:
    since, sent, letter_id, size, region, *rest = text.split("#", maxsplit=7)
    sender_key, tried, delivered_to = rest or ("", "0", "")
    return IndexEntry(
        float(since),
        float(sent),
        letter_id,
        int(size),
        None if region == "-" else region,
        delivered_to,
        sender_key,
        tried == "1",
    )


def dump_status(letter: Letter) -> Item:
    """Every attribute of a letter's item but its key and content."""
    return {
        "v": VERSION,
        "revision": {"N": str(letter.revision)},
        "status": {"S": to_json(STATUS.dump(letter))},
        BY_INCIDENT.partition_key: {"S": index_partition(letter.incident, letter.state, shard_of(letter))},
        BY_INCIDENT.sort_key: {"S": dump_entry(letter.entry)},
    }


def load_letter(item: Item) -> Letter:
    check_format(item)
    return Letter(
        id=item[SORT_KEY]["S"],
        revision=int(item["revision"]["N"]),
        content=load_content(item["content"]["B"]) if "content" in item else None,
        **STATUS.load(json.loads(item["status"]["S"])),
    )


def dump_content(content: LetterContent) -> bytes:
    message = content.message
    about = {
        "id": message.id,
        "queue": message.queue,
        "attributes": {name: [each.type, each.value] for name, each in message.attributes.items()},
        "system": message.system,
        "owner": content.owner,
        "patched": content.patched,
        "error": content.error,
        **({"wrapped": True} if content.is_wrapped_record else {}),
        **content.unknown_fields,
    }
    # The body follows as it is, so that a person can get it out with no JSON unescaping.
    return zlib.compress(f"{to_json(about)}\n{message.body}".encode(errors="surrogatepass"), 1)


def load_content(blob: bytes) -> LetterContent:
    head, _, body = zlib.decompress(blob).decode(errors="surrogatepass").partition("\n")
    about = json.loads(head)
    attributes = {
        name: Attribute(type=pair[0], value=pair[1]) for name, pair in about.pop("attributes", {}).items()
    }
    message = Message(about.pop("id"), about.pop("queue"), body, attributes, about.pop("system", {}))
    return LetterContent(
        message,
        owner=about.pop("owner", ""),
        patched=about.pop("patched", None),
        error=about.pop("error", ""),
        is_wrapped_record=about.pop("wrapped", False),
        unknown_fields=about,
    )


def counter_update(table: str, shard_key: Item, addition: Incident) -> "UpdateTypeDef":
    """The update that adds to one shard of an incident's counter, creating it if need be."""
    about = [addition.queue, addition.target, addition.cause, addition.signature]
    latest = [addition.last_at, addition.origin, addition.sender]
    values: Item = {":v": VERSION, ":about": {"S": to_json(about)}, ":latest": {"S": to_json(latest)}}
    sets = ["#v = :v", "#about = :about"]
    if addition.last_at:
        values[":first"] = {"N": str(addition.first_at)}
        sets += ["#first = if_not_exists(#first, :first)", "#latest = :latest"]
    else:
        sets.append("#latest = if_not_exists(#latest, :latest)")
    for state, reason in addition.reasons.items():
        values[f":why_{state}"] = {"S": to_json(reason)}
        sets.append(f"#why_{state} = :why_{state}")
    numbers = {"writes": 1, "received": addition.received}
    numbers |= {str(state): n for state, n in addition.counts.items()}
    for unit, sums in (("letters", addition.letters_in), ("bytes", addition.bytes_in)):
        numbers |= {f"{unit}_in_{region.replace('-', '_')}": n for region, n in sums.items()}
    for prefix, sums in (("w_", addition.waiting_by_sender), ("h_", addition.holding_by_sender)):
        numbers |= {prefix + sender_key: n for sender_key, n in sums.items() if n}
    if addition.holding_nothing:
        numbers["holding_nothing"] = addition.holding_nothing
    for prefix, sums in (("t_", addition.unfinished_by_team), ("m_", addition.moved_to)):
        numbers |= {prefix + name.replace("-", "_"): n for name, n in sums.items()}
    names = {f"#{name[1:]}": name[1:] for name in values}
    # An expression may have 4 KB, and one transaction may count 99 senders and teams, so these are numbered.
    for position, (name, number) in enumerate(numbers.items()):
        names[f"#{position}"], values[f":{position}"] = name, {"N": str(number)}
    adds = ",".join(f"#{position} :{position}" for position in range(len(numbers)))
    return {
        "TableName": table,
        "Key": shard_key,
        "UpdateExpression": f"SET {', '.join(sets)} ADD {adds}",
        "ExpressionAttributeNames": names,
        "ExpressionAttributeValues": values,
    }


def load_counter(item: Item) -> Incident:
    check_format(item)
    queue, target, cause, signature = json.loads(item["about"]["S"])
    last_at, origin, sender = json.loads(item["latest"]["S"])
    return Incident(
        queue,
        target,
        Cause(cause),
        signature,
        Origin(origin),
        sender,
        float(item["first"]["N"]) if "first" in item else 0,
        last_at,
        int(item["received"]["N"]),
        Counter({state: int(item[state]["N"]) for state in State if state in item}),
        {state: tuple(json.loads(item[f"why_{state}"]["S"])) for state in State if f"why_{state}" in item},
        _sums(item, "letters_in_"),
        _sums(item, "bytes_in_"),
        _sums(item, "w_"),
        _sums(item, "h_"),
        int(item["holding_nothing"]["N"]) if "holding_nothing" in item else 0,
        _sums(item, "t_"),
        _sums(item, "m_"),
    )


def _sums(item: Item, prefix: str) -> Counter[str]:
    """By region, sender key, team or incident."""
    names = (name for name in item if name.startswith(prefix))
    return Counter({name.removeprefix(prefix).replace("_", "-"): int(item[name]["N"]) for name in names})
