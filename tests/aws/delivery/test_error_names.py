"""Every error that botocore's models give a delivery call has been classed, on purpose."""

import re

import botocore.session
import pytest

from redrive.aws.delivery.targets import TARGET_CLASSES
from redrive.core.letters.enums import Cause
from redrive.core.policy import classify
from redrive.core.target_types import target_type_of
from tests.aws.delivery.cases import CASES

# These say too little, or only a person can mend them. They are held as `unknown`.
FOR_A_PERSON = {
    "BatchEntryIdsNotDistinct",
    "ClientException",
    "CodeArtifactUserFailedException",
    "DataAlreadyAcceptedException",
    "DryRunOperationException",
    "DurableExecutionAlreadyStartedException",
    "EmptyBatchRequest",
    "ModeNotSupportedException",
    "PlatformTaskDefinitionIncompatibilityException",
    "SnapStartException",
    "StateMachineTypeNotSupported",
    "TooManyEntriesInBatchRequest",
}
SAYS_TO_TRY_AGAIN = re.compile(r"try (the \w+ )?again|retry|wait for", re.I)
ONLY_AFTER_A_CHANGE = {"CodeArtifactUserFailedException"}


def modelled_errors():
    session = botocore.session.get_session()
    calls = {(TARGET_CLASSES[target_type_of(case.arn())].service, case.operation) for case in CASES.values()}
    for service, operation in sorted(each for each in calls if each[1] != "HTTP"):
        model = session.get_service_model(service).operation_model(operation)
        yield from (pytest.param(each, id=f"{operation}-{each.name}") for each in model.error_shapes)


@pytest.mark.parametrize("error", list(modelled_errors()))
def test_an_error_is_classed_and_is_temporary_if_aws_says_to_try_again(error):
    cause = classify.cause_of_name(error.name)
    is_for_a_person = not FOR_A_PERSON.isdisjoint({error.name, error.name.removesuffix("Exception")})
    assert (cause is None) == is_for_a_person, "class it in classify.py, or list it in FOR_A_PERSON"
    if SAYS_TO_TRY_AGAIN.search(error.documentation) and error.name not in ONLY_AFTER_A_CHANGE:
        assert cause in (Cause.TRANSIENT, Cause.THROTTLED)


def test_a_signature_that_expired_is_not_put_down_to_the_letter():
    assert classify.cause_of_name("InvalidSignatureException") is Cause.TRANSIENT
