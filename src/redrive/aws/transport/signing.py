"""botocore's own signer, for a request with its headers in a dict. The usual ones cost more than signing."""

from typing import Any

from botocore.auth import SIGNED_HEADERS_BLACKLIST, SigV4Auth
from botocore.awsrequest import AWSPreparedRequest


class PlainRequest(AWSPreparedRequest):
    """A request that is ready to send once signed. Its URL is encoded, and its headers include `Host`."""

    params = ()  # The signer then reads the query from the URL.

    def __init__(
        self, method: str, url: str, headers: dict[str, str], body: bytes, *, stream_output: bool = False
    ) -> None:
        super().__init__(method, url, headers, body, stream_output)  # type: ignore[arg-type]
        self.context: dict[str, Any] = {}


class Signer(SigV4Auth):
    """Signs a PlainRequest."""

    def headers_to_sign(self, request: Any) -> Any:
        in_lower_case = ((name.lower(), value) for name, value in request.headers.items())
        return {name: value for name, value in in_lower_case if name not in SIGNED_HEADERS_BLACKLIST}

    def canonical_headers(self, headers_to_sign: Any) -> str:
        return "\n".join(
            f"{name}:{' '.join(value.split())}" for name, value in sorted(headers_to_sign.items())
        )
