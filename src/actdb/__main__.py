"""Where the command starts, before anything is imported. Python's own housekeeping is a tenth of a query's time."""

import gc
import os
import sys


def main() -> None:
    is_query = sys.argv[1:2] == ["query"]
    gc.set_threshold(500_000 if is_query else 20_000)
    from actdb import cli

    try:
        cli.main()
    except SystemExit as end:
        if is_query and not end.code:  # Its files are closed, so there is nothing to take down.
            sys.stdout.flush()
            os._exit(0)
        raise


if __name__ == "__main__":
    main()
