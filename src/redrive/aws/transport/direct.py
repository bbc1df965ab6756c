"""Makes the busiest calls without botocore's walk over every field, which costs more than all of our logic.

These operations speak plain JSON or raw bytes. botocore still gives the endpoint, the credentials, the
signature and the reading of errors, and a differential test holds the rest to what it would have done.
"""

import base64
import json
import random
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from io import BytesIO
from typing import Any, cast
from urllib.parse import quote, urlsplit

from botocore.awsrequest import AWSResponse, HeadersDict
from botocore.client import BaseClient
from botocore.credentials import Credentials
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionError,
    HTTPClientError,
    NoCredentialsError,
)
from botocore.handlers import add_recursion_detection_header
from botocore.hooks import HierarchicalEmitter
from botocore.model import OperationModel, Shape
from botocore.parsers import create_parser
from botocore.response import StreamingBody

from redrive.aws.errors import code_of, failure_of
from redrive.aws.transport.signing import PlainRequest, sign
from redrive.core.letters.enums import Cause

# By service, each method and its operation.
DIRECT_CALLS = {
    "sqs": {
        "receive_message": "ReceiveMessage",
        "send_message_batch": "SendMessageBatch",
        "delete_message_batch": "DeleteMessageBatch",
        "change_message_visibility_batch": "ChangeMessageVisibilityBatch",
    },
    "dynamodb": {
        "transact_write_items": "TransactWriteItems",
        "batch_get_item": "BatchGetItem",
        "query": "Query",
        "put_item": "PutItem",
    },
    "lambda": {"invoke": "Invoke"},
}

USER_AGENT = "redrive"

_BLOB_FIELDS = ("B", "BinaryValue")  # DynamoDB's, and SQS's.
_LONGEST_BACKOFF = 20.0


class DirectClient:
    """Stands in for a botocore client. It makes the DIRECT_CALLS itself, and passes on all others."""

    def __init__(
        self, client: BaseClient, credentials: Callable[[], Credentials | None], attempts: int
    ) -> None:
        self.meta, self._client, self._credentials, self._attempts = (
            client.meta,
            client,
            credentials,
            attempts,
        )
        self._model = client.meta.service_model
        self.service = self._model.service_name
        self._events = cast(HierarchicalEmitter, client.meta.events)
        self._url = client.meta.endpoint_url.rstrip("/")
        self._host = urlsplit(self._url).netloc
        self._event = f"before-send.{self._model.service_id.hyphenize()}"
        for method, operation in DIRECT_CALLS.get(self.service, {}).items():
            setattr(self, method, partial(self._call_with_keywords, operation))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def call(self, operation: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Tries as often as botocore's standard mode would, and raises the same errors."""
        model = self._model.operation_model(operation)
        if operation == "TransactWriteItems":
            parameters = {"ClientRequestToken": str(uuid.uuid4()), **parameters}
        attempt = 1
        unanswered: Exception | None = None  # The error of a transaction that may have taken effect.
        while True:
            try:
                (request,) = self._requests(model, [parameters])
                response = self.send_signed(request, operation)
                return self._reply(model, response, request) | _metadata(response)
            except (ClientError, BotoCoreError) as error:
                cause = failure_of(error).cause
                if attempt >= self._attempts or not _is_retryable(error):
                    if unanswered and cause is Cause.THROTTLED:
                        raise unanswered from None  # Throttling would say that nothing was written.
                    raise
                if operation == "TransactWriteItems" and cause is not Cause.THROTTLED:
                    unanswered = error
            time.sleep(random.random() * min(2 ** (attempt - 1), _LONGEST_BACKOFF))
            attempt += 1

    def send_signed(self, request: PlainRequest, operation: str) -> AWSResponse:
        """Sign a request for this client's service and region, and send it once."""
        self._sign([request])
        response: AWSResponse = self._emit_before_send(request, operation)
        return response

    def encode(self, parameters: Mapping[str, Any]) -> bytes:
        return json.dumps(parameters, separators=(",", ":"), default=blob_as_text).encode()

    def decode(self, content: bytes) -> dict[str, Any]:
        """Raises ValueError if it is not JSON."""
        reply: dict[str, Any] = json.loads(content, object_hook=_as_botocore_gives_it)
        return reply

    def _call_with_keywords(self, operation: str, /, **parameters: Any) -> dict[str, Any]:
        return self.call(operation, parameters)

    def _requests(self, model: OperationModel, calls: Iterable[Mapping[str, Any]]) -> list[PlainRequest]:
        headers = {"Host": self._host, "User-Agent": USER_AGENT}
        add_recursion_detection_header({"headers": headers})
        if model.name == "Invoke":
            return [self._invoke_request(model, headers, parameters) for parameters in calls]
        headers["X-Amz-Target"] = f"{model.metadata['targetPrefix']}.{model.name}"
        headers["Content-Type"] = f"application/x-amz-json-{model.metadata['jsonVersion']}"
        if self._model.is_query_compatible:
            headers["x-amzn-query-mode"] = "true"
        return [PlainRequest("POST", f"{self._url}/", headers, self.encode(each)) for each in calls]

    def _invoke_request(
        self, model: OperationModel, headers: dict[str, str], parameters: Mapping[str, Any]
    ) -> PlainRequest:
        if others := parameters.keys() - {"FunctionName", "InvocationType", "Payload"}:
            raise TypeError(f"invoke does not take {sorted(others)}")
        path = model.http["requestUri"].format(FunctionName=quote(parameters["FunctionName"], safe=""))
        if invocation_type := parameters.get("InvocationType"):
            headers = headers | {"X-Amz-Invocation-Type": invocation_type}
        payload = parameters.get("Payload", b"")
        body = payload.encode() if isinstance(payload, str) else payload
        # The headers say what came of it. A caller that loses the rest must not have to run it again.
        return PlainRequest("POST", self._url + path, headers, body, stream_output=invocation_type != "Event")

    def _sign(self, requests: Iterable[PlainRequest]) -> None:
        if (credentials := self._credentials()) is None:
            raise NoCredentialsError
        frozen = credentials.get_frozen_credentials()
        for request in requests:
            sign(request, frozen, self._model.signing_name, self.meta.region_name)

    def _emit_before_send(self, request: PlainRequest, operation: str) -> Any:
        """`Clients` has registered a last handler, which sends the request and so always answers."""
        _, answer = self._events.emit_until_response(f"{self._event}.{operation}", request=request)
        return answer

    def _reply(self, model: OperationModel, response: AWSResponse, request: PlainRequest) -> dict[str, Any]:
        """Only an invocation's has its metadata, which holds the id that is recorded for the letter."""
        self._raise_if_refused(model, response)
        if model.name == "Invoke":
            return _invoke_reply(response, is_streamed=request.stream_output) | _metadata(response)
        try:
            return self.decode(response.content or b"{}")
        except ValueError:
            raise HTTPClientError(error=f"the reply to {model.name} is not JSON") from None

    def _raise_if_refused(self, model: OperationModel, response: AWSResponse) -> None:
        if response.status_code < 300:
            return
        headers = HeadersDict(response.headers)
        raw = {"status_code": response.status_code, "headers": headers, "body": response.content}
        parser = create_parser("rest-json" if model.name == "Invoke" else "json")
        reply: Any = parser.parse(raw, cast(Shape, model.output_shape))
        code = reply.get("Error", {}).get("Code", "")
        if shape := self._model.shape_for_error_code(code):
            reply |= parser.parse(raw, shape)  # Such as a cancelled transaction's reasons.
        modelled_code = reply.get("Error", {}).get("QueryErrorCode") or code
        error_class = cast(type[ClientError], self._client.exceptions.from_code(modelled_code))
        raise error_class(reply, model.name)


def blob_as_text(blob: bytes) -> str:
    return base64.b64encode(blob).decode()


def without_nulls(structure: dict[str, Any]) -> dict[str, Any]:
    """botocore leaves out a field that is null. SQS has sent that for an empty list."""
    return {name: value for name, value in structure.items() if value is not None}


def _as_botocore_gives_it(structure: dict[str, Any]) -> dict[str, Any]:
    """With blobs as bytes, and without the fields that are null."""
    if None in structure.values():
        structure = without_nulls(structure)
    for name in _BLOB_FIELDS:
        if type(structure.get(name)) is str:
            structure[name] = base64.b64decode(structure[name])
    return structure


def _invoke_reply(response: AWSResponse, *, is_streamed: bool) -> dict[str, Any]:
    reply: dict[str, Any] = {"StatusCode": response.status_code}
    if is_streamed:
        length: Any = response.headers.get("content-length")
        reply["Payload"] = StreamingBody(response.raw, length)
    else:
        reply["Payload"] = BytesIO(response.content)
    for field, header in (
        ("FunctionError", "x-amz-function-error"),
        ("ExecutedVersion", "x-amz-executed-version"),
    ):
        if header in response.headers:
            reply[field] = response.headers[header]
    return reply


def _metadata(response: AWSResponse) -> dict[str, Any]:
    headers = {name.lower(): value for name, value in response.headers.items()}
    metadata = {"HTTPStatusCode": response.status_code, "HTTPHeaders": headers}
    if request_id := headers.get("x-amzn-requestid"):
        metadata["RequestId"] = request_id
    return {"ResponseMetadata": metadata}


def _is_retryable(error: ClientError | BotoCoreError) -> bool:
    if not isinstance(error, ClientError):
        return isinstance(error, ConnectionError | HTTPClientError)
    # Waiting does not bring a queue under its limit of messages in flight; only its reader can.
    if code_of(error) == "OverLimit":
        return False
    return code_of(error) == "TransactionInProgressException" or failure_of(error).cause.is_temporary
