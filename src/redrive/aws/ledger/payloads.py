"""Contents too large for a ledger item, in S3."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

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


@dataclass(frozen=True)
class Payloads:
    """Reads and writes the ledger's buckets, by location."""

    clients: Clients
    bucket: Callable[[], str]
    elsewhere: Callable[[str], str] = lambda target: ""  # The region for a target's payloads, if another.

    def location_for(self, target: str, key: str) -> str:
        if region := self.elsewhere(target):
            return in_region(f"s3://{Names.bucket_elsewhere(self.bucket(), region)}/{key}", region)
        return f"s3://{self.bucket()}/{key}"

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
            page = s3.list_object_versions(Bucket=bucket, Prefix=folder)
            for version in (*page.get("Versions", ()), *page.get("DeleteMarkers", ())):
                s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
            if not page["IsTruncated"]:
                return

    def _locate(self, location: str) -> tuple["S3Client", str, str]:
        # The region is kept, since S3 would redirect us only after the payload had gone to the wrong one.
        bucket, _, key = address_of(location).removeprefix("s3://").partition("/")
        return self.clients("s3", region_of(location)), bucket, key
