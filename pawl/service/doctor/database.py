"""Checks whether the database is usable. It starts, creates and migrates nothing."""

import os
import shlex
from collections.abc import Iterator

from psycopg.sql import Identifier

from pawl.domain.errors import LedgerError, UsageError
from pawl.home import home
from pawl.ledger.database import SCHEMA
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.schema import DatabaseFacts, inspect_database, migrations
from pawl.service.doctor.results import CheckStatus, DoctorCheck

NAME = "database"
OLDEST_VERSION = 14


def check_database() -> Iterator[DoctorCheck]:
    url, embedded = os.environ.get("PAWL_DATABASE_URL"), EmbeddedServer(home())
    if not url and not embedded.is_running():
        detail = f"PAWL_DATABASE_URL is not set, and Pawl's own server under {home()} is not running"
        yield DoctorCheck(
            NAME, CheckStatus.UNCHECKED, detail, "`pawl status` starts it, as any command that needs it does."
        )
        return
    try:
        yield _judge(inspect_database(url or embedded.start()))
    except UsageError as error:
        yield DoctorCheck(
            NAME, CheckStatus.FAILED, str(error), "Write it as postgresql://USER:PASSWORD@HOST:5432/NAME."
        )
    except LedgerError as error:
        fix = "Correct PAWL_DATABASE_URL until the command below works, or unset it to have Pawl run its own server."
        commands = ('psql "$PAWL_DATABASE_URL" -c "SELECT 1"',) if url else ("pawl db stop", "pawl status")
        yield DoctorCheck(NAME, CheckStatus.FAILED, str(error), fix if url else "Restart Pawl's own server:", commands)


def _judge(found: DatabaseFacts) -> DoctorCheck:
    what, known = f"{found.name} on PostgreSQL {found.major_version}", set(migrations())
    if found.major_version < OLDEST_VERSION:
        return DoctorCheck(NAME, CheckStatus.FAILED, f"{what} is too old", f"Use PostgreSQL {OLDEST_VERSION} or later.")
    if found.read_only:
        return DoctorCheck(
            NAME, CheckStatus.FAILED, f"{what} is read-only", "Point PAWL_DATABASE_URL at the writable primary."
        )
    if not found.may_migrate:
        return _unprivileged(found, what)
    version = max(found.applied, default=0)
    if version > max(known):
        detail = f"{what} has schema version {version}, from a newer Pawl"
        return DoctorCheck(NAME, CheckStatus.FAILED, detail, "Upgrade this Pawl to the release that the others run.")
    if 0 < version < min(known):
        detail = f"{what} has schema version {version}, from before Pawl's first release, and cannot be upgraded"
        fix = "Point PAWL_DATABASE_URL at an empty database, or PAWL_HOME at a new directory."
        return DoctorCheck(NAME, CheckStatus.FAILED, detail, fix)
    if found.pooled:
        detail = f"{what} is behind a pooler, which in transaction mode lets two writers hold one lock"
        return DoctorCheck(NAME, CheckStatus.WARNING, detail, "Point PAWL_DATABASE_URL at PostgreSQL itself.")
    if found.applied and known - found.applied:
        detail = f"{what} is from an older Pawl. The next command upgrades it, and older releases then refuse it"
        return DoctorCheck(
            NAME, CheckStatus.WARNING, detail, "Back it up, and upgrade everyone who shares it together."
        )
    state = "has the current schema" if found.applied else "is empty, and the first command will set it up"
    return DoctorCheck(NAME, CheckStatus.OK, f"{what} {state}")


def _unprivileged(found: DatabaseFacts, what: str) -> DoctorCheck:
    if found.has_schema:
        detail = f"in {what}, the schema {SCHEMA} and its tables do not belong to {found.role}"
        fix = f"Connect as their owner, or have {found.role} made a member of that role with GRANT."
        return DoctorCheck(NAME, CheckStatus.FAILED, detail, fix)
    grant = f"GRANT CREATE ON DATABASE {Identifier(found.name).as_string()} TO {Identifier(found.role).as_string()}"
    detail = f"in {what}, {found.role} may not create the schema {SCHEMA}"
    return DoctorCheck(
        NAME, CheckStatus.FAILED, detail, "As the database's owner, run:", (shlex.join(["psql", "-c", grant]),)
    )
