"""Pawl's own PostgreSQL server, for when no PAWL_DATABASE_URL is given."""

import hashlib
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout
from psycopg.conninfo import make_conninfo

from pawl.domain.errors import LedgerError
from pawl.tools import conda

FETCHED_VERSION = "18"
INSTALLED = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")
MAX_SOCKET_PATH = 85
SOCKET_LINE = 4


class EmbeddedServer:
    def __init__(self, home: Path) -> None:
        self._root = home / "postgres"
        self._data = self._root / "data"

    @property
    def exists(self) -> bool:
        return (self._data / "PG_VERSION").exists()

    def start(self) -> str:
        """Starts the server unless it runs, and returns its connection string."""
        with self._exclusively():
            if not self.exists:
                self._create()
            if not self.is_running():
                # After a power cut, these may hold a process id that another process now has.
                for stale in (self._data / "postmaster.pid", self._sockets() / ".s.PGSQL.5432.lock"):
                    stale.unlink(missing_ok=True)
                options = f"-c listen_addresses='' -c unix_socket_directories='\"{self._sockets()}\"'"
                self._run("pg_ctl", "start", "--wait", "--log", "server.log", "--pgdata", "data", "-o", options)
            return make_conninfo(host=self._sockets_in_use(), user="pawl", dbname="postgres")

    def restart(self) -> str:
        """Like `start`, but refuses to create an empty database, because the caller has been using the data."""
        if not self.exists:
            raise LedgerError(f"the database in {self._root} has been deleted")
        return self.start()

    def stop(self) -> bool:
        """Stops the server, and returns False if it was not running."""
        if not self.exists:
            return False
        with self._exclusively():
            running = self.is_running()
            if running:
                sockets = Path(self._sockets_in_use())
                self._run("pg_ctl", "stop", "--wait", "--mode", "fast", "--pgdata", "data")
                if sockets != self._root:
                    sockets.rmdir()
            return running

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self._root / "start.lock", timeout=300):
                yield
        except Timeout as error:
            raise LedgerError(
                f"another process has been starting the database in {self._root} for 5 minutes"
            ) from error
        except OSError as error:
            raise LedgerError(f"cannot keep the database in {self._root}: {error}") from error

    def _create(self) -> None:
        # A crash in initdb must not leave a directory that looks like a database.
        shutil.rmtree(self._root / "new", ignore_errors=True)
        self._run(
            "initdb", "--pgdata", "new", "--username", "pawl", "--auth", "trust", "--encoding", "UTF8", "--no-locale"
        )
        (self._root / "new").rename(self._data)

    def is_running(self) -> bool:
        """Whether postmaster.pid names a live server. A power cut can leave that file empty, or full of NULs."""
        pid = re.fullmatch(r"-?([0-9]{1,9})", next(iter(self._pid_file()), ""))
        try:
            return pid is not None and Path(psutil.Process(int(pid[1])).cwd()) == self._data.resolve()
        except (psutil.NoSuchProcess, psutil.AccessDenied):
            return False

    def _pid_file(self) -> list[str]:
        try:
            return os.fsdecode((self._data / "postmaster.pid").read_bytes()).splitlines()
        except FileNotFoundError:
            return []

    def _sockets_in_use(self) -> str:
        """The socket directory in postmaster.pid, or the default while a starting server has yet to write it there."""
        return "".join(self._pid_file()[SOCKET_LINE : SOCKET_LINE + 1]) or str(self._sockets())

    def _sockets(self) -> Path:
        """The directory for the server's socket. Only its owner may enter it, and there is no other authentication."""
        if len(bytes(self._root)) <= MAX_SOCKET_PATH and not set(str(self._root)) & set("'\",$`\\"):
            return self._root
        short = Path(tempfile.gettempdir()) / f"pawl-{hashlib.sha256(bytes(self._root)).hexdigest()[:16]}"
        short.mkdir(mode=0o700, exist_ok=True)
        if short.lstat().st_uid != os.geteuid():
            raise LedgerError(f"{short} belongs to another user")
        return short

    def _programs(self) -> Path:
        """The directory of PostgreSQL's programs. A database opens only with the major version that made it."""
        if not self.exists:
            return programs_for("", "initdb")
        version = (self._data / "PG_VERSION").read_bytes().strip()
        if not re.fullmatch(rb"[0-9]{2,3}", version):
            raise LedgerError(f"{self._data / 'PG_VERSION'} is damaged: it should hold PostgreSQL's major version")
        return programs_for(version.decode(), "initdb")

    def _run(self, program: str, *arguments: str) -> None:
        command = [*_without_root(), str(self._programs() / program), *arguments]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        try:
            done = subprocess.run(
                command,
                cwd=self._root,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=120,
                start_new_session=True,  # out of reach of Ctrl-C
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise LedgerError(f"{program} did not finish within 120 s") from error
        if done.returncode:
            raise LedgerError(
                f"{program} failed: {' '.join(done.stderr.split())} (see {self._root / 'server.log'}). "
                "PAWL_DATABASE_URL selects another server"
            )


def programs_for(version: str, needed: str) -> Path:
    """The directory of that major version's programs, or of any recent one's if `version` is empty."""
    found = [path for pattern in INSTALLED for path in Path("/").glob(pattern) if (path / needed).exists()]
    by_version = {"".join(filter(str.isdigit, path.parent.name)): path for path in found}
    usable = [v for v in by_version if v == version or (not version and v and int(v) >= 14)]
    if usable:
        return by_version[max(usable, key=int)]
    wanted = version or FETCHED_VERSION
    return conda.provide(f"postgresql-{wanted}", [f"postgresql={wanted}"]) / "bin"


def _without_root() -> list[str]:
    """A command prefix for root, as whom PostgreSQL refuses to run.

    In a user namespace the server has another user id, and its files stay root's.
    """
    if os.geteuid():
        return []
    nobody = pwd.getpwnam("nobody")
    return ["unshare", f"--map-user={nobody.pw_uid}", f"--map-group={nobody.pw_gid}"]
