"""Ways to use an index as its users do."""

import json
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def command(*arguments, expect=0, **options):
    """Run the real `actdb` command. It must end with the expected status and no traceback."""
    done = subprocess.run([BIN / "actdb", *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stderr
    return done


def run_shell(db, sql):
    arguments = [BIN / "duckdb", "-readonly", "-json", "-bail", db, sql]
    return subprocess.run(arguments, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def shell(db, sql):
    """Rows from the stock DuckDB shell."""
    done = run_shell(db, sql)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "[]")


def shell_error(db, sql):
    done = run_shell(db, sql)
    assert done.returncode != 0, done.stdout
    return done.stderr
