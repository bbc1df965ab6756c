"""Contents too large for a ledger item, in S3."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of
from redrive.core.deployment.names import Names
from redrive.core.letters.letter import Letter
from redrive.core.letters.location import address_of, beside, in_region, region_of

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

# Compressed. Beyond this, one PUT costs less than the write units of a letter's life.
LARGEST_INLINE = 4096

_OUR_KEY = re.compile(r"(letters|orders)/([0-9a-f]{32}|j-[0-9a-f]{12})/.+")


class ObjectVersion(NamedTuple):
    """One version of an object whose key is `<area>/<owner>/…`."""

    location: str
    id: str
    written_at: float
    area: str  # `letters` or `orders`.
    owner: str  # The id of a letter or a job.


@dataclass(frozen=True)
class Payloads:
    """Reads and writes the ledger's buckets, by location."""

    clients: Clients
    bucket: Callable[[], str]
    elsewhere: Callable[[str], str] = lambda target: ""  # The region for a target's payloads, if another.

    def location_for(self, target: str, key: str) -> str:
        return self._location_in(self.elsewhere(target), key)

    def root(self, region: str) -> str:
        """The location of a region's whole bucket."""
        return self._location_in(region, "")

    def put(self, letter: Letter, blob: bytes, *, by_policy: bool = False) -> str:
        """Store a letter's content beside its last, or if `by_policy`, where residency now says."""
        # Named by what it holds, so that a write that loses its race cannot replace the winner's.
        name = hashlib.sha256(blob).hexdigest()[:16]
        if by_policy:
            location = self.location_for(letter.target, f"letters/{letter.id}/{name}")
        else:
            location = beside(letter.location or f"s3://{self.bucket()}/letters/{letter.id}/", name)
        self.write(location, blob)
        return location

    def write(self, location: str, blob: bytes) -> None:
        s3, bucket, key = self._locate(location)
        s3.put_object(Bucket=bucket, Key=key, Body=blob)

    def get(self, location: str) -> bytes | None:
        s3, bucket, key = self._locate(location)
        try:
            return s3.get_object(Bucket=bucket, Key=key)["Body"].read()
        except ClientError as error:
            if code_of(error) == "NoSuchKey":
                return None
            raise

    def purge(self, location: str) -> None:
        """Remove every version of every object in the location's folder."""
        s3, bucket, folder = self._locate(beside(location, ""))
        while True:
            page = _list_versions(s3, Bucket=bucket, Prefix=folder)
            for version in (*page.get("Versions", ()), *page.get("DeleteMarkers", ())):
                s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
            if not page["IsTruncated"]:
                return

    def versions(self, folder: str, after: str, most: int) -> tuple[list[ObjectVersion], str]:
        """The versions whose keys follow `after`, and the key to go on from, which is empty at the end."""
        s3, bucket, prefix = self._locate(folder)
        request: dict[str, Any] = {"KeyMarker": after} if after else {}
        page = _list_versions(s3, Bucket=bucket, Prefix=prefix, MaxKeys=most, **request)
        found = []
        for each in page.get("Versions", ()):
            # Whatever else someone keeps in the bucket is not ours to judge.
            if ours := _OUR_KEY.fullmatch(each["Key"]):
                location = in_region(f"s3://{bucket}/{each['Key']}", region_of(folder))
                written_at = each["LastModified"].timestamp()
                found.append(ObjectVersion(location, each["VersionId"], written_at, ours[1], ours[2]))
        keys = [each["Key"] for each in (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))]
        return found, max(keys, default="") if page["IsTruncated"] else ""

    def delete(self, version: ObjectVersion) -> None:
        s3, bucket, key = self._locate(version.location)
        s3.delete_object(Bucket=bucket, Key=key, VersionId=version.id)

    def _location_in(self, region: str, key: str) -> str:
        bucket = Names.bucket_elsewhere(self.bucket(), region) if region else self.bucket()
        return in_region(f"s3://{bucket}/{key}", region)

    def _locate(self, location: str) -> tuple["S3Client", str, str]:
        # The region is kept, since S3 would redirect us only after the payload had gone to the wrong one.
        bucket, _, key = address_of(location).removeprefix("s3://").partition("/")
        return self.clients("s3", region_of(location)), bucket, key


def _list_versions(s3: "S3Client", **request: Any) -> Mapping[str, Any]:
    try:
        return s3.list_object_versions(**request)
    except ClientError as error:
        # Another region's bucket may be yet to be deployed, or gone with a past residency policy.
        if code_of(error) == "NoSuchBucket":
            return {"IsTruncated": False}
        raise
