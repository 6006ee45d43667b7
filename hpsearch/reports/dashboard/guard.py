"""The guard decides who may ask the dashboard for what. optuna-dashboard lets anyone do anything."""

import hashlib
import hmac
import ipaddress
import json
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode, urlsplit

from bottle import BaseRequest, HTTPResponse

_READS = ("GET", "HEAD")


@dataclass(frozen=True)
class Guard:
    writable: bool = False
    password: str | None = field(default=None, repr=False)
    names: frozenset[str] = frozenset()  # This host has these names, beside localhost.
    exposed: bool = False  # The server listens beyond loopback.
    token: str | None = field(default=None, repr=False)  # Without a password, the printed address has this.

    def check(self, request: BaseRequest) -> None:
        """Raise the response that refuses the request, unless the request is allowed."""
        if not self._is_ours(request.get_header("Host", "")):
            raise refusal(403, "Unknown host name; start the dashboard with --allow-host NAME to use it.")
        if self.password and not _has_password(request, self.password):
            challenge = {"WWW-Authenticate": 'Basic realm="hpsearch", charset="UTF-8"'}
            raise refusal(401, "This dashboard needs its password, with any user name.", challenge)
        if self.token:
            _require_token(request, self.token)
        if request.method in _READS:
            return
        if not self.writable:
            raise refusal(403, "This dashboard is read-only; start it with --allow-writes.")
        if _is_cross_site(request):
            raise refusal(403, "Another site may not change a study.")

    def _is_ours(self, host: str) -> bool:
        """Accept only known names: any site can point a name at this host, but none can fake an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""  # Any port will do; a tunnel may change it.
            return (
                name in {"localhost", *self.names} or ipaddress.ip_address(name).is_loopback or self.exposed
            )
        except ValueError:
            return False


def refusal(status: int, reason: str, headers: dict[str, str] | None = None) -> HTTPResponse:
    """Make a refusal in the form that the dashboard's page shows to its user."""
    body = json.dumps({"reason": reason})
    return HTTPResponse(body, status, {"Content-Type": "application/json"} | (headers or {}))


def _require_token(request: BaseRequest, token: str) -> None:
    """Check the token. A browser gets it as a cookie, and is sent to an address that others may see."""
    cookie = (
        f"hpsearch-{hashlib.sha256(token.encode()).hexdigest()[:8]}"  # All ports of a host share cookies.
    )
    in_header = request.get_header("Authorization", "").removeprefix("token ")
    given = [request.query.get("token"), request.get_cookie(cookie), in_header]
    if not any(hmac.compare_digest((one or "").encode(), token.encode()) for one in given):
        raise refusal(403, "Open the whole address that hpsearch dashboard printed, with its token.")
    if given[0] and "text/html" in request.get_header("Accept", ""):
        rest = urlencode([pair for pair in request.query.allitems() if pair[0] != "token"])
        answer = HTTPResponse(status=303, Location=f"{quote(request.path)}?{rest}".removesuffix("?"))
        answer.set_cookie(cookie, token, path="/", httponly=True, samesite="lax")
        raise answer


def _has_password(request: BaseRequest, password: str) -> bool:
    _, given = request.auth or (None, None)
    return hmac.compare_digest((given or "").encode(), password.encode())


def _is_cross_site(request: BaseRequest) -> bool:
    """Browsers send one of these headers with every write; a script sends neither."""
    if site := request.get_header("Sec-Fetch-Site"):
        return bool(site != "same-origin")
    origin = request.get_header("Origin")
    return origin is not None and origin.partition("://")[2] != request.get_header("Host")
