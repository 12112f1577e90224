"""What a deploy sends of an app's folder. sdk/client/app_files.cpp has the same rules."""

import os
import stat
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sakia._errors import UsageError

MANIFEST = "sakia.toml"
PRIVATE_STARTS = (
    *(".git", ".hg", ".svn", ".env", ".npmrc", ".yarnrc"),
    *(".netrc", ".ssh", ".aws", ".cache", ".DS_Store"),
)

Files = dict[str, Path | bytes]  # By their paths in the app.


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir()


def is_data_folder(folder: Path) -> bool:
    has_data = (folder / "objects.sqlite").exists() or (folder / "token").exists()
    return has_data and (folder / "server.lock").exists()


def is_left_out(name: str, is_in_package: bool) -> bool:
    """Most hidden names hold secrets or a tool's state. Only those that programs need are sent."""
    if not name.startswith("."):
        return name == "__pycache__"
    if name in (".well-known", ".libs"):
        return False
    return not is_in_package or name.startswith(PRIVATE_STARTS)


def group_of(file: Path | bytes) -> str:
    """Tells the server whether it may be run."""
    try:
        may_run = isinstance(file, Path) and file.stat().st_mode & stat.S_IXUSR
    except OSError:  # Reading it says so.
        return ""
    return "executable" if may_run else ""


def walk(folder: Path, is_in_package: bool = False) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if is_left_out(path.name, is_in_package):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (
            path.is_symlink() or is_environment(path) or is_data_folder(path)
        ):
            yield from walk(path, is_in_package or path.name == "node_modules")


def files_in(folder: Path) -> Files:
    try:
        if is_data_folder(folder):
            raise UsageError(
                "the app's folder is also a server's data folder, whose token and database would "
                "be deployed; give the server another --data-dir"
            )
        return {str(path.relative_to(folder)): path for path in walk(folder)}
    except OSError as error:
        raise UsageError(f"cannot read the app's folder: {error}") from None


def sources_of(manifest: Mapping[str, Any]) -> Iterator[str]:
    """Values of a wrong type are left for the server to refuse."""
    functions = manifest.get("functions")
    tables = [manifest, *(functions.values() if isinstance(functions, dict) else ())]
    sources = [table.get("source") for table in tables if isinstance(table, dict)]
    for source in [manifest.get("workflow"), *sources]:
        yield from (s for s in (source if isinstance(source, list) else [source]) if type(s) is str)


def check_complete(manifest: Mapping[str, Any], folder: Path, files: Files) -> None:
    """Refuses an app that needs a file which is here and is not sent."""
    for source in sources_of(manifest):
        path = os.path.normpath(source)
        if path.startswith(("/", "../")):
            raise UsageError(
                f"the source {source!r} lies outside the app's folder {folder}, and only that is "
                "deployed; move the file there or link to it, and name it by a relative path"
            )
        if path not in files and (folder / path).is_file():
            raise UsageError(
                f"the source {source!r} is not deployed: hidden files and folders, __pycache__, "
                "virtual environments and links to folders are left out"
            )
    python = manifest.get("python")
    if isinstance(python, str) and not python.startswith("/"):
        inner = Path(os.path.normpath(python))
        if any(is_environment(folder / part) for part in [inner, *inner.parents[:-1]]):
            raise UsageError(
                f"the virtual environment {python!r} is not deployed; make one on the server's "
                'machine, and set "python" to its absolute path'
            )


def read_app(app: Path) -> tuple[str, Files]:
    """The name and files of an app, from its folder or its manifest."""
    file = app if app.suffix == ".toml" and not app.is_dir() else app / MANIFEST
    try:
        manifest = tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        advice = f"an app is a folder with a {MANIFEST}"
        raise UsageError(f"cannot read {file}: {error.strerror}; {advice}") from None
    except UnicodeError:
        raise UsageError(f"{file}: not valid TOML; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file}: not valid TOML: {error}") from None
    name = manifest.get("name")
    if not (name and isinstance(name, str)):
        raise UsageError(f'{file}: the app needs the key "name", with text in quotes')
    files = files_in(file.parent) | {MANIFEST: file}
    check_complete(manifest, file.parent.absolute(), files)
    return name, files
