"""What one `[[queue]]` lacks of what now writes to its DLQ. Nothing is ever taken out of it."""

from collections.abc import Container
from dataclasses import dataclass, field, replace

from redrive.audit import target_details
from redrive.audit.adoption import Candidate
from redrive.audit.snapshot import ScannedDestination, ScannedTarget, Snapshot
from redrive.core.config.queue import QueueSection, covers
from redrive.core.config.target_details import ApiDestination, EcsTask, TargetDetails
from redrive.core.target_types import TargetType
from redrive.core.util import globs


@dataclass
class Changes:
    """What to write into one section."""

    rules: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    added: list[TargetDetails] = field(default_factory=list)
    corrected: dict[TargetDetails, TargetDetails] = field(default_factory=dict)  # By what the file has.
    declined: list[str] = field(default_factory=list)  # Lacking, but commented out by the user.

    def __bool__(self) -> bool:
        return bool(self.rules or self.targets or self.added or self.corrected)


def of(snapshot: Snapshot, section: QueueSection, found: Candidate, commented_out: Container[str]) -> Changes:
    changes = Changes()

    def is_wanted(arn: str) -> bool:
        if arn in commented_out and arn not in changes.declined:
            changes.declined.append(arn)
        return arn not in commented_out

    def is_listed(target: str) -> bool:
        return target == section.function or covers(section.targets, target)

    writing, functions = snapshot.writing_to(section.arn), snapshot.functions_failing_to(section.arn)
    if section.role:
        # That role decides what is reached, and only the relay is still Redrive's to make.
        writing, functions = [each for each in writing if each.target_type is TargetType.API_DESTINATION], []
    else:
        changes.rules = [each for each in found.rules if not covers(section.rules, each) and is_wanted(each)]
    writing = [each for each in writing if each.rule not in changes.declined]
    reached = {*(each.arn for each in writing), *functions}
    changes.targets = [
        each for each in found.targets if each in reached and not is_listed(each) and is_wanted(each)
    ]
    for target in writing:
        live = target_details.of(snapshot, target)
        if live is None or not (is_listed(target.arn) or target.arn in changes.targets):
            continue
        if written := _table_for(section, target, live):
            now = _corrected(snapshot, changes.corrected.get(written, written), live)
            if now != written:
                changes.corrected[written] = now
        elif is_wanted(live.arn if isinstance(live, ApiDestination) else live.definition):
            changes.added.append(_as_narrow_as(section, target, live))
    changes.added = target_details.merged(changes.added)
    return changes


def _table_for(section: QueueSection, target: ScannedTarget, live: TargetDetails) -> TargetDetails | None:
    for each in section.details:
        if each.arn != live.arn:
            continue
        if isinstance(each, ApiDestination) or isinstance(live, ApiDestination):
            return each
        if each.definition in (live.definition, target.definition):
            return each
    return None


def _corrected(snapshot: Snapshot, written: TargetDetails, live: TargetDetails) -> TargetDetails:
    if isinstance(written, EcsTask) and isinstance(live, EcsTask):
        return target_details.with_roles_of(written, live)
    destination = snapshot.resources.get(written.arn)
    if isinstance(written, ApiDestination) and isinstance(live, ApiDestination):
        assert isinstance(destination, ScannedDestination)
        # An endpoint that the user has narrowed stays, for as long as it admits the live one.
        admits = globs.matches(destination.endpoint.partition("?")[0], written.endpoint.partition("?")[0])
        return replace(live, endpoint=written.endpoint) if admits else live
    return written


def _as_narrow_as(section: QueueSection, target: ScannedTarget, live: TargetDetails) -> TargetDetails:
    """A user who has named one revision of a definition gets the next by name too."""
    if isinstance(live, ApiDestination):
        return live
    definitions = [each.definition for each in section.details if not isinstance(each, ApiDestination)]
    names_revisions = any(each.startswith(f"{live.definition}:") for each in definitions)
    return replace(live, definition=target.definition) if names_revisions else live
