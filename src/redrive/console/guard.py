"""Who may ask. The console holds an operator's credentials, and any web page can send to loopback."""

import hmac
import secrets
from dataclasses import dataclass, field

from flask import Response, abort, make_response, render_template, request

from redrive.loopback import HOST

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under no-referrer our own forms would say Origin: null.
    "X-Content-Type-Options": "nosniff",
}
_SEARCHES = ("letters.find", "letters.submit_search")  # They are posted, but change nothing.
_OPEN_IT = "Open the address that `redrive ui` printed. It is new at each launch."


def _secret() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True)
class Guard:
    """The secrets of one launch of the console, and the check of each request against them."""

    port: int
    read_only: bool
    token: str = field(default_factory=_secret, repr=False)
    session: str = field(default_factory=_secret, repr=False)
    # A browser sends a cookie to every port of a host, but only under its path. Nobody else knows this one.
    root: str = field(default_factory=lambda: f"/{secrets.token_hex(12)}", repr=False)
    form_token: str = field(default_factory=_secret, repr=False)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"

    @property
    def cookie(self) -> str:
        return f"redrive-{self.port}"

    def admit(self) -> Response | None:
        """Runs before every request. Returns the answer to one that brings the token."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        # A stranger's name can be made to resolve to loopback, which would make their page same-origin.
        if (host if ":" in host else f"{host}:80") not in (f"{HOST}:{self.port}", f"localhost:{self.port}"):
            abort(403, f"The console answers only as {HOST}:{self.port}. {_OPEN_IT}")
        only_reads = request.method in ("GET", "HEAD")
        if origin != f"http://{host}" and not (only_reads and origin is None):
            abort(403, f"This request did not come from the console's own pages. {_OPEN_IT}")
        if request.endpoint == "static":
            return None  # The page that refuses needs its stylesheet.
        if only_reads and _same(request.args.get("token"), self.token):
            return self._welcome()
        # Another port can set a cookie of the same name, which must not lock the user out.
        has_session = any(_same(each, self.session) for each in request.cookies.getlist(self.cookie))
        if not (has_session and request.script_root.startswith(self.root)):
            abort(403, f"This browser has not been given the console's token. {_OPEN_IT}")
        may_change = not (only_reads or request.endpoint in _SEARCHES)
        if self.read_only and (may_change or request.blueprint in ("actions", "controls")):
            abort(403, "This console is read-only. To act, start it without --read-only.")
        if not only_reads and not _same(request.form.get("form_token"), self.form_token):
            abort(403, "This form is not from this launch of the console. Reload its page, and try again.")
        return None

    def _welcome(self) -> Response:
        # Not a redirect: after a link on another site, the browser would follow one without a Strict cookie.
        response = make_response(render_template("welcome.html", root=self.root))
        response.set_cookie(self.cookie, self.session, path=self.root, httponly=True, samesite="Strict")
        return response


def harden(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _same(given: str | None, secret: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), secret.encode())
