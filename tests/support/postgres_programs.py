"""PostgreSQL's programs, the user that runs them, and the data folder that tests copy."""

import fcntl
import functools
import os
import pwd
import shutil
import subprocess
from pathlib import Path

from cluster_network import libc
from cluster_process import PASSWORD
from support import PATIENCE, SAKIA

TOOLS = SAKIA.parents[1] / "tools"
PR_CAPBSET_READ, CAP_DAC_READ_SEARCH = 23, 2
# The user sakia gets only the rights that docs/postgres.md asks for. Each database that goes is 300
# files fewer to copy and to sync.
FIRST_COMMANDS = f"""\
ALTER ROLE postgres PASSWORD '{PASSWORD}'
CREATE ROLE sakia LOGIN PASSWORD '{PASSWORD}'
ALTER DATABASE postgres RENAME TO sakia
ALTER DATABASE sakia OWNER TO sakia
ALTER DATABASE template0 IS_TEMPLATE false
DROP DATABASE template0
"""


@functools.cache
def postgres_programs() -> Path:
    """The folder of `postgres`, `psql` and the others, found as `sakia cluster up` finds it."""
    if on_path := shutil.which("postgres"):
        return Path(on_path).resolve().parent
    for root in (Path("/"), TOOLS / "postgresql"):
        if found := sorted(root.glob("usr/lib/postgresql/*/bin/postgres")):
            return found[-1].parent
    raise AssertionError("cannot find PostgreSQL; ./dev.sh build fetches it")


@functools.cache
def account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses root, so root runs it as this user."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def as_postgres(*command: object) -> list[str]:
    """The command for that user, who may read root's files. See postgres_account.cpp."""
    if (user := account()) is None:
        return list(map(str, command))
    can_narrow = libc.prctl(PR_CAPBSET_READ, CAP_DAC_READ_SEARCH, 0, 0, 0) == 1
    right = "dac_read_search" if can_narrow else "dac_override"
    words = ["/usr/bin/setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}"]
    words += ["--clear-groups", f"--inh-caps=-all,+{right}", f"--ambient-caps=+{right}"]
    return [*words, "--securebits=+no_setuid_fixup", *map(str, command)]


def give_to_postgres(folder: Path) -> None:
    if user := account():
        os.chown(folder, user.pw_uid, user.pw_gid)


def run_as_postgres(*command: object, stdin: str = "") -> str:
    done = subprocess.run(
        as_postgres(*command), input=stdin, capture_output=True, text=True, env={}, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@functools.cache
def template() -> Path:
    """A data folder with the user and the database sakia. All tests of a build share it."""
    programs = postgres_programs()
    version = run_as_postgres(programs / "postgres", "--version").split()[2]
    owner = user.pw_uid if (user := account()) else os.geteuid()
    folder = SAKIA.parents[1] / f"test-home/postgres-{version}-{owner}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "data").exists():
            shutil.rmtree(draft := folder / "draft", ignore_errors=True)
            give_to_postgres(folder)
            options = ("--username=postgres", "--no-locale", "--encoding=UTF8", "--data-checksums")
            run_as_postgres(programs / "initdb", "--no-sync", *options, draft)
            alone = ("--single", "-F", "-D", draft, "--exit_on_error=on", "template1")
            run_as_postgres(programs / "postgres", *alone, stdin=FIRST_COMMANDS)
            draft.rename(folder / "data")
    return folder / "data"
