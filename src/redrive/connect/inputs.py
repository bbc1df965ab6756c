"""The limits and patterns of each file's inputs. Java, Go and JavaScript all read the patterns alike."""

from redrive.core.deployment import contract

_PLACE = "[a-z0-9-]+:[0-9]{12}"  # With no wildcard, so that no right spans regions or accounts.
NAME = "[A-Za-z0-9_.-]+"

DEFAULT_MAX_RULES = 7  # As YAML or as JSON, the template is then within the 51,200 bytes that need no S3.
MOST_RULES = 30
# In characters. The template's policy lists each rule once and each target twice, and may have 10,240.
LONGEST_RULES = 2500
LONGEST_TARGETS = 2300
LONGEST_LABEL = 27  # With the queue prefix and Terraform's suffix of 26, a queue's name has 80 characters.
DEFAULT_LABEL = "connected"


def arn(service: str, resource: str) -> str:
    return f"arn:aws[a-z-]*:{service}:{_PLACE}:{resource}"


def rule(bus: str = f"({NAME}/)*") -> str:
    return arn("events", f"rule/{bus}{NAME}")


# Without braces, it cannot hold a policy variable.
TARGET = arn("[a-z0-9-]+", "[^ ,{}]+")
# Finds a target that could take in the deployment's own functions or DLQs.
WILDCARD_OVER_OWN = f":({'|'.join(contract.DENIED_ON_OWN)}):.*[*?]"
KEY = arn("kms", f"key/{NAME}")
ROLE = "arn:aws[a-z-]*:iam::[0-9]{12}:role/[A-Za-z0-9_+=.@/-]+"
DEFINITION = arn("(ecs|batch)", f"(task|job)-definition/{NAME}(:[0-9]+)?")
ENDPOINT = "https://[^ ,{}/]*[a-z0-9][^ ,{}]*"
PARTNER_BUS = f"aws[.]partner(/{NAME}){{2,}}"
