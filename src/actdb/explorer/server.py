"""Starting the explorer."""

import logging
import secrets
from pathlib import Path

import waitress

from actdb.errors import UserError
from actdb.explorer.app import create_app
from actdb.explorer.workers import Limits
from actdb.index.reading import reading
from actdb.messages import say

THREADS = 16


def serve(path: Path, port: int, limits: Limits, max_rows: int) -> None:
    """Print the link, then answer until interrupted."""
    with reading(path):
        pass
    token = secrets.token_urlsafe(24)
    app = create_app(path, token, limits, max_rows)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        # Looking ahead on the socket is how waitress learns that a page was left.
        server = waitress.create_server(
            app, host="127.0.0.1", port=port, threads=THREADS, channel_request_lookahead=1, max_request_body_size=1
        )
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    say(f"Exploring {path.name} until you press Ctrl-C. This link holds your token, so keep it to yourself:")
    print(f"http://127.0.0.1:{server.effective_port}/#token={token}", flush=True)
    server.run()
