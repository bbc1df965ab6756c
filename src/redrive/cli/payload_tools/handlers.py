"""The operator's own handler, as a command or as a local server, and whether it handled a payload."""

import ipaddress
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import urllib3

from redrive.cli.payload_tools.shell import ShellCommand
from redrive.cli.payload_tools.timeouts import Timeouts
from redrive.core.errors import RedriveError
from redrive.core.util import exact_json, units
from redrive.core.util.exact_json import text_at

_KEPT = 4000
_LOOK_EVERY = 0.2
_TIMED_OUT = re.compile(r"^(?:Task|Function '.+') timed out after [\d.]+ seconds$", re.MULTILINE)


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
        last_line = text.rpartition("\n")[2]
        if raised := _lambda_error(last_line) or _lambda_error(text) or _lambda_timeout(last_line, errors):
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


def of_server(url: str, timeout: float, threads: int, stop: threading.Event) -> Handler:
    """It uses no proxy and follows no redirect, since either could take a payload off this machine."""
    pool = urllib3.PoolManager(maxsize=threads, retries=False, timeout=urllib3.Timeout(total=timeout))
    timeouts = Timeouts("The server", "Check that it answers")

    def post(payload: str, letter_id: str) -> Failed | None:
        headers = {"Content-Type": "application/json", "Redrive-Letter": letter_id}
        try:
            body = payload.encode(errors="surrogatepass")
            reply = pool.request("POST", url, body=body, headers=headers, redirect=False)
        except urllib3.exceptions.NewConnectionError:
            raise RedriveError(
                f"Nothing is listening at {url}. Start the server, and replay again."
            ) from None
        except urllib3.exceptions.TimeoutError:
            timeouts.note(timed_out=True)
            return Failed(f"the server did not answer within {units.span(timeout)}")
        except urllib3.exceptions.HTTPError as error:
            return Failed(f"the connection failed ({type(error).__name__})")
        timeouts.note(timed_out=False)
        text = reply.data.decode(errors="replace").strip()
        if 200 <= reply.status < 300:
            return _lambda_error(text) or _lambda_timeout(text)
        return Failed(f"the server answered {reply.status}", _telling_line(text), text[-_KEPT:])

    return lambda payload, letter_id: _unless_stopped(lambda: post(payload, letter_id), stop)


def _unless_stopped(call: Callable[[], Failed | None], stop: threading.Event) -> Failed | None:
    """A request cannot be cancelled, so it runs in a thread that Ctrl-C need not wait for."""
    answer: Future[Failed | None] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not stop.is_set():
        with suppress(TimeoutError):
            return answer.result(_LOOK_EVERY)
    return Failed("it was interrupted")


def _lambda_timeout(*outputs: str) -> Failed | None:
    """Lambda's runtime emulator and `sam` say so only in words, and report success."""
    found = next(filter(None, map(_TIMED_OUT.search, outputs)), None)
    return found and Failed("the handler timed out", found[0], found[0])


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
