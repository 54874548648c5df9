"""Who gets an answer: only someone with the token, at this machine's own address, from the explorer's own pages.

The token is in no cookie, since a browser sends those to every port of a host, and so to other users' servers. It is
kept in the page's own storage. Opening an address gives an empty frame, whose script asks again with the token.
"""

import re
import secrets

from flask import Flask, Response, render_template, request

OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # Any port, since a tunnel may change it.
STATIC = ("static", "excerpts")  # The same for every index, so they need no token.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; font-src 'self'; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, token: str) -> None:
    @app.before_request
    def check() -> Response | str | None:
        if not OWN_HOST.fullmatch(request.headers.get("Host", "")):
            return refusal("The explorer answers only at 127.0.0.1 or localhost.")
        own_origin = f"http://{request.host}"
        if request.headers.get("Origin", own_origin) != own_origin:
            return refusal("The explorer does not answer other web sites.")
        from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Sec-Fetch-Dest") == "document" and request.endpoint not in STATIC:
            return render_template("frame.html", from_elsewhere=from_elsewhere)
        if from_elsewhere:
            return refusal("The explorer does not answer other web sites.")
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.endpoint not in STATIC and not secrets.compare_digest(given.encode(), token.encode()):
            return refusal(
                "Open the link that `actdb serve` printed, or send its token as Authorization: Bearer TOKEN."
            )
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.endpoint not in STATIC:
            response.headers["Cache-Control"] = "no-store"  # So no page or picture outlives its data.
        return response


def refusal(reason: str) -> Response:
    return Response(reason + "\n", 403, mimetype="text/plain")
