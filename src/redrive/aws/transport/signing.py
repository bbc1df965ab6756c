"""Signs requests with botocore's signer, and keeps what calls in the same second have in common."""

import hmac
import time
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple, cast

from botocore.auth import EMPTY_SHA256_HASH, SIGNED_HEADERS_BLACKLIST, SigV4Auth
from botocore.awsrequest import AWSPreparedRequest
from botocore.credentials import ReadOnlyCredentials


class PlainRequest(AWSPreparedRequest):
    """A request that is ready to send once signed. Its URL is encoded, and its headers include `Host`."""

    params = ()  # The signer then reads the query from the URL.
    is_sent_in_steps = False  # Its caller wants an `Exchange` in place of the response.

    def __init__(
        self, method: str, url: str, headers: dict[str, str], body: bytes, *, stream_output: bool = False
    ) -> None:
        super().__init__(method, url, headers, body, stream_output)  # type: ignore[arg-type]
        self.context: dict[str, Any] = {}


def sign(request: PlainRequest, credentials: ReadOnlyCredentials, service: str, region: str) -> None:
    """Add the headers of Signature Version 4."""
    headers = tuple(request.headers.items())
    common = _all_but_the_body(
        request.method, request.url, headers, credentials, service, region, int(time.time())
    )
    canonical_request = common.canonical_request + sha256(cast(bytes, request.body)).hexdigest()
    string_to_sign = common.string_to_sign + sha256(canonical_request.encode()).hexdigest()
    signature = common.keyed.copy()
    signature.update(string_to_sign.encode())
    request.headers = cast(
        Any, {**common.headers, "Authorization": common.authorization + signature.hexdigest()}
    )


class _AllButTheBody(NamedTuple):
    """The steps of a signature. Each text lacks the hash that ends it."""

    headers: dict[str, str]
    canonical_request: str
    string_to_sign: str
    authorization: str
    keyed: hmac.HMAC  # With the signing key, and nothing signed yet.


@lru_cache(maxsize=64)
def _all_but_the_body(
    method: str,
    url: str,
    headers: tuple[tuple[str, str], ...],
    credentials: ReadOnlyCredentials,
    service: str,
    region: str,
    second: int,  # So that each second gets its own date.
) -> _AllButTheBody:
    """botocore signs the request with an empty body, and each step is kept without its last hash."""
    signer = _Signer(credentials, service, region)
    request: Any = PlainRequest(method, url, dict(headers), b"")
    signer.add_auth(request)
    authorization = request.headers.pop("Authorization")
    key = f"AWS4{credentials.secret_key}".encode()
    for part in signer.credential_scope(request).split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    hash_length = len(EMPTY_SHA256_HASH)
    return _AllButTheBody(
        request.headers,
        signer.canonical_request(request)[:-hash_length],
        signer.string_to_sign(request, "")[:-hash_length],
        authorization[:-hash_length],
        hmac.new(key, digestmod="sha256"),
    )


class _Signer(SigV4Auth):
    """Reads a request's headers from a dict. botocore's own type for them costs more than signing does."""

    def headers_to_sign(self, request: Any) -> Any:
        in_lower_case = ((name.lower(), value) for name, value in request.headers.items())
        return {name: value for name, value in in_lower_case if name not in SIGNED_HEADERS_BLACKLIST}

    def canonical_headers(self, headers_to_sign: Any) -> str:
        return "\n".join(
            f"{name}:{' '.join(value.split())}" for name, value in sorted(headers_to_sign.items())
        )
