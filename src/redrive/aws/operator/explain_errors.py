"""What is wrong when an operator's call to AWS fails, in one sentence with the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions

from redrive.aws.errors import AWS_ERRORS, code_of, failure_of
from redrive.aws.operator.deployment import Deployment
from redrive.core.errors import BadCredentials, InputError, RedriveError
from redrive.core.letters.enums import Cause
from redrive.core.policy.classify import denial

_SIGN_IN = "Sign in (`aws sso login`), or choose other credentials with --profile."
_BAD_CREDENTIALS = frozenset(
    {
        "ExpiredToken",
        "ExpiredTokenException",
        "InvalidClientTokenId",
        "UnrecognizedClientException",
        "InvalidSignatureException",
        "SignatureDoesNotMatch",
        "InvalidAccessKeyId",
    }
)
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


@contextmanager
def explained(deployment: Deployment | None = None) -> Iterator[None]:
    try:
        yield
    except AWS_ERRORS as error:
        raise explain(error, deployment) from None


def explain(error: Exception, deployment: Deployment | None) -> RedriveError:
    if isinstance(error, exceptions.ProfileNotFound):
        return InputError(f"{error}. `aws configure list-profiles` shows those that exist.")
    if isinstance(error, exceptions.InvalidRegionError | exceptions.InvalidConfigError):
        return InputError(f"{str(error).rstrip('.')}. Check the region, the profile and AWS_ENDPOINT_URL.")
    if isinstance(error, _NO_CREDENTIALS):
        return BadCredentials(f"No usable AWS credentials: {str(error).rstrip('.')}. {_SIGN_IN}")
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return RedriveError(f"{error}. Check the network, the region and AWS_ENDPOINT_URL.")
    if isinstance(error, exceptions.ClientError):
        if (code := code_of(error)) in _BAD_CREDENTIALS:
            return BadCredentials(
                f"AWS refused your credentials ({code}), which may have expired. {_SIGN_IN}"
            )
        return RedriveError(_of_reply(error, deployment))
    return RedriveError(f"{str(error).rstrip('.')}. Check your AWS settings.")


def _of_reply(error: exceptions.ClientError, deployment: Deployment | None) -> str:
    failure, code = failure_of(error), code_of(error)
    if code == "ResourceNotFoundException" and deployment:
        return (
            f"No Redrive deployment named {deployment.names.deployment!r} is in {deployment.region}. "
            "Check --region, --profile and --deployment, or run `redrive deploy`."
        )
    said = f"{error.operation_name} failed with {code}: {failure.text.rstrip('.')}."
    if failure.cause is Cause.DENIED:
        what = "Redrive's viewer, payload reader or operator policy" if deployment else "that permission"
        denied = denial(failure.text)
        why = f": {denied}" if denied else ""
        return (
            f"{error.operation_name} failed with {code}{why}. "
            f"Ask for {what} (docs/reference/permissions.md), or use another --profile."
        )
    return f"{said} Try again shortly." if failure.cause.is_temporary else said
