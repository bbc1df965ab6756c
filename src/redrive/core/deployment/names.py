"""The names of a deployment's resources, so that other apps and the CLI find it from one word."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from redrive.core.errors import InputError

FunctionName = Literal["triage", "dispatch", "sweep"]

DEFAULT_DEPLOYMENT = "default"
METRIC_NAMESPACE = "Redrive"

WORDS = "[a-z0-9]+(-[a-z0-9]+)*"  # The pattern of the name of a deployment or a team.
LONGEST_DEPLOYMENT = 16
LONGEST_TEAM = 32


@dataclass(frozen=True)
class Names:
    """Works out the name of each resource from the name of its deployment."""

    deployment: str = DEFAULT_DEPLOYMENT

    def __post_init__(self) -> None:
        if len(self.deployment) > LONGEST_DEPLOYMENT or not re.fullmatch(WORDS, self.deployment):
            raise InputError(
                f"{self.deployment!r} cannot name a deployment. Use at most 16 lower-case letters, "
                "digits and single hyphens, such as 'prod-eu'."
            )

    @property
    def prefix(self) -> str:
        return f"redrive-{self.deployment}"

    @property
    def queue_prefix(self) -> str:
        # No deployment's name holds two hyphens, so a grant on this prefix never covers another's.
        return f"{self.prefix}--"

    @property
    def path(self) -> str:
        """The IAM path of the delivery roles, and the SSM path of the parameters."""
        return f"/redrive/{self.deployment}/"

    @property
    def alarm_prefix(self) -> str:
        return f"{self.prefix}--"

    @property
    def topic_parameter(self) -> str:
        """The SSM parameter that tells other stacks where their alarms go."""
        return f"{self.path}alarm-topic"

    @property
    def residency_parameter(self) -> str:
        """The SSM parameter that holds the residency policy in force."""
        return f"{self.path}residency"

    def team_topic_parameter(self, team: str) -> str:
        """The SSM parameter that holds the ARN of the topic for a team's alarms."""
        return f"{self.path}teams/{team}/alarm-topic"

    def team_topic(self, team: str) -> str:
        """The topic that the stack makes for a team that has addresses, and no topic of its own."""
        return f"{self.prefix}--team-{team}"

    def table(self, name: str) -> str:
        return f"{self.prefix}-{name}"

    def function(self, function_name: FunctionName) -> str:
        return f"{self.prefix}-{function_name}"

    def function_role(self, function_name: FunctionName, region: str) -> str:
        return f"{self.function(function_name)}-{region}"

    def function_role_arn(
        self, function_name: FunctionName, partition: str, account: str, region: str
    ) -> str:
        return f"arn:{partition}:iam::{account}:role/{self.function_role(function_name, region)}"

    def policy(self, name: str, region: str) -> str:
        return f"{self.prefix}-{name}-{region}"

    def dashboard(self, region: str) -> str:
        return f"{self.prefix}-{region}"

    def bucket(self, account: str, region: str) -> str:
        return f"{self.prefix}-{account}-{region}"

    @staticmethod
    def bucket_elsewhere(bucket: str, region: str) -> str:
        """The bucket that stands in for this one in another region. Its whole name would be too long."""
        return f"{bucket}-{hashlib.sha256(region.encode()).hexdigest()[:6]}"

    def role_parameter(self, account: str, queue_name: str) -> str:
        """The SSM parameter that holds, as JSON, the ARNs of a DLQ's delivery `role` and any `relay`."""
        return f"{self.path}queues/{account}/{queue_name}"
