"""A new connection to the API does not read the registry's whole write-ahead log again."""

import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from caller import STATE, Api
from host import TIMEOUT, main_pid, output, run

# SQLite starts a log afresh once it has 1000 pages.
PAGES = 800
PAGE_SIZE = 4096


def fill_log():
    with closing(sqlite3.connect(STATE / "api.db", TIMEOUT, isolation_level=None)) as registry:
        registry.execute("PRAGMA synchronous = OFF")
        assert registry.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        for _ in range(PAGES):
            registry.execute("PRAGMA user_version = 0")


def test_a_new_connection_does_not_read_the_whole_log(defaults):
    api = Api.with_key()
    listener = main_pid("sbx-api.service")
    # The child takes this name once it has the registry open, and nothing announces that.
    deadline = time.monotonic() + TIMEOUT
    while run("pgrep", "--parent", listener, "sbx-registry").returncode != 0:
        assert time.monotonic() < deadline
        time.sleep(0.1)

    fill_log()
    assert (STATE / "api.db-wal").stat().st_size > PAGES * PAGE_SIZE
    with closing(api.begin("GET", "/v1/sandboxes")) as connection:
        assert connection.getresponse().status == 200
        newest = output("pgrep", "--newest", "--parent", listener).strip()
        counts = Path(f"/proc/{newest}/io").read_text()
    assert 0 < int(re.search(r"rchar: (\d+)", counts)[1]) < PAGES * PAGE_SIZE / 2
