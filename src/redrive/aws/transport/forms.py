"""Encodes a large form quickly. botocore does it a byte at a time, and twice: to sign, and to send."""

from string import ascii_letters, digits
from typing import Any

_UNRESERVED = (ascii_letters + digits + "_.-~").encode()


def encode_body(params: dict[str, Any], **_: Any) -> None:
    """A handler of `before-call`. It gives the bytes that botocore would have made of the fields."""
    if isinstance(fields := params["body"], dict):
        params["body"] = b"&".join(_quoted(name) + b"=" + _quoted(value) for name, value in fields.items())


def _quoted(value: object) -> bytes:
    data = str(value).encode()
    reserved = set(data.translate(None, _UNRESERVED)) - set(b"% ")
    data = data.replace(b"%", b"%25")  # First, since each escape holds one.
    for byte in reserved:
        data = data.replace(bytes([byte]), b"%%%02X" % byte)
    return data.replace(b" ", b"+")
