"""The operator's own handler, as a command or as a local server, and whether it handled a payload."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import urllib3

from redrive.cli.payload_tools.shell import ShellCommand
from redrive.core.errors import RedriveError
from redrive.core.util import exact_json, units
from redrive.core.util.exact_json import text_at

_KEPT = 4000


class Failed(NamedTuple):
    """A payload that was not handled."""

    problem: str
    summary: str = ""  # The line of its output that says most.
    output: str = ""


Handler = Callable[[str, str], Failed | None]  # Takes a payload and its letter's id.


def of_command(command: ShellCommand) -> Handler:
    def handle(payload: str, letter_id: str) -> Failed | None:
        problem, printed, errors = command.run(payload, letter_id)
        text = printed.decode(errors="replace").strip()
        if raised := _lambda_error(text.rpartition("\n")[2]):
            return raised
        said = errors or text[-_KEPT:]
        return Failed(problem, _telling_line(said), said) if problem else None

    return handle


def loopback_url(url: str) -> str:
    parts = urlsplit(url)
    is_loopback = parts.hostname == "localhost"
    with suppress(ValueError):
        is_loopback |= ipaddress.ip_address(parts.hostname or "").is_loopback
    if not (parts.scheme in ("http", "https") and is_loopback and parts.port != 0):
        raise ValueError(
            "payloads stay on this machine, so write an address such as http://localhost:3000/orders"
        )
    return url


def of_server(url: str, timeout: float, threads: int) -> Handler:
    """It uses no proxy and follows no redirect, since either could take a payload off this machine."""
    pool = urllib3.PoolManager(maxsize=threads, retries=False, timeout=urllib3.Timeout(total=timeout))

    def handle(payload: str, letter_id: str) -> Failed | None:
        headers = {"Content-Type": "application/json", "Redrive-Letter": letter_id}
        try:
            body = payload.encode(errors="surrogatepass")
            reply = pool.request("POST", url, body=body, headers=headers, redirect=False)
        except urllib3.exceptions.NewConnectionError:
            raise RedriveError(
                f"Nothing is listening at {url}. Start the server, and replay again."
            ) from None
        except urllib3.exceptions.TimeoutError:
            return Failed(f"the server did not answer within {units.span(timeout)}")
        except urllib3.exceptions.HTTPError as error:
            return Failed(f"the connection failed ({type(error).__name__})")
        text = reply.data.decode(errors="replace").strip()
        if 200 <= reply.status < 300:
            return _lambda_error(text)
        return Failed(f"the server answered {reply.status}", _telling_line(text), text[-_KEPT:])

    return handle


def _lambda_error(text: str) -> Failed | None:
    """`sam local invoke` and Lambda's runtime emulator report success for a handler that threw."""
    reply = exact_json.parse_or_none(text)
    if not (
        isinstance(reply, dict)
        and "errorMessage" in reply
        and {"errorType", "stackTrace", "trace"} & reply.keys()
    ):
        return None
    problem = f"the handler raised {text_at(reply, 'errorType') or 'an error'}"
    return Failed(problem, text_at(reply, "errorMessage"), text[:_KEPT])


def _telling_line(output: str) -> str:
    """Python ends with its error. Node and Java put theirs above the stack, which is indented."""
    lines = [line for line in output.splitlines() if line[:1].strip()]
    errors = [line for line in lines if "error" in line.lower() or "exception" in line.lower()]
    return (errors or lines or [""])[-1][:200]
