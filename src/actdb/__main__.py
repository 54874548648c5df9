"""Where the command starts, before anything is imported."""

import gc


def main() -> None:
    gc.set_threshold(20_000)  # At Python's own threshold, collecting takes a tenth of the time of imports.
    from actdb import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # Or Python searches every imported module for garbage on its way out.


if __name__ == "__main__":
    main()
