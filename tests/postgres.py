"""A throwaway PostgreSQL server, on a socket in its own temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

PASSWORD = "planted/database@secret"
HOLDERS = (
    "FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory' AND datname = current_database()"
)


def programs():
    """The folder of the server's programs. Debian keeps it off the PATH."""
    found = [*filter(None, [shutil.which("initdb")]), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return Path(found[0]).parent if found else None


def execute(url, script):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(script)
        return cursor.fetchall() if cursor.description else None


def cut_lock_connections(url):
    assert execute(url, f"SELECT pg_terminate_backend(pid, 5000) FROM (SELECT DISTINCT pid {HOLDERS}) held")


def until(condition, seconds=90):
    give_up_at = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, folder):
        self._folder, self._numbers = folder, count()

    def url(self, name):
        return f"postgresql://owner:{quote(PASSWORD, safe='')}@/{name}?host={self._folder}"

    def new_database(self):
        name, admin = f"ledger{next(self._numbers)}", self.url("postgres")
        has_icu = int(execute(admin, "SHOW server_version_num")[0][0]) >= 150_000
        english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en' STRATEGY file_copy" * has_icu
        execute(admin, f"CREATE DATABASE {name} {english}")
        return self.url(name)


@contextmanager
def throwaway(*, fsync=False):
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        for path in (folder, folder / "password") if user else ():
            shutil.chown(path, user)
        how = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        options = "-D data -U owner -A scram-sha-256 --pwfile password -E UTF8 --locale C --no-sync"
        subprocess.run([programs() / "initdb", *options.split()], check=True, **how)
        command = [programs() / "postgres", "-D", "data", "-k", folder, "-h", "", "-c", f"fsync={fsync}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **how) as process:
            try:
                state = folder / "data/postmaster.pid"
                until(lambda: process.poll() is not None or (state.exists() and "ready" in state.read_text()))
                assert process.poll() is None, "PostgreSQL did not start"
                yield Server(folder)
            finally:
                process.send_signal(signal.SIGQUIT)
