"""A real PostgreSQL on loopback, from Debian's `postgresql` package."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

PASSWORD = "night-owl-hoots"
# PostgreSQL refuses to run as root.
_ACCOUNT = "postgres" if os.geteuid() == 0 else None


@dataclass
class Postgres:
    programs: Path
    folder: Path
    port: int

    def url(self, database="postgres", password=PASSWORD):
        return f"postgresql://owl:{password}@127.0.0.1:{self.port}/{database}"

    def call(self, program, *args):
        subprocess.run(
            [self.programs / program, *map(str, args)],
            check=True,
            user=_ACCOUNT,
            cwd=self.folder,
            env={"PGPASSWORD": PASSWORD, "PGDATA": str(self.folder / "data")},
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync=off"
        self.call("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self.call("pg_ctl", "stop", "--wait", "-m", "fast")

    def new_database(self):
        name = f"test_{os.urandom(4).hex()}"
        self.call("createdb", "-h", "127.0.0.1", "-p", self.port, "-U", "owl", name)
        return self.url(name)


@contextmanager
def running_postgres():
    pytest.importorskip("psycopg", reason="needs nightowl[postgres]")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    if not initdb:
        pytest.skip("needs PostgreSQL: apt-get install postgresql")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="nightowl-postgres-") as name:
        server = Postgres(Path(initdb).resolve().parent, Path(name), port)
        (server.folder / "password").write_text(PASSWORD)
        if _ACCOUNT:
            shutil.chown(server.folder, _ACCOUNT)
        options = ("-U", "owl", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        server.call("initdb", *options, "--pwfile", server.folder / "password")
        server.start()
        try:
            yield server
        finally:
            server.stop()
