"""Outputs appear whole or not at all: they are made in a hidden folder beside their place, then renamed."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rsclassify.errors import OutputError

PathLike = str | os.PathLike[str]
_TURN = "publishing"  # the lock under which attempts at one output move their files into place, one at a time


def companion_path(path: Path, name: str) -> Path:
    """As map_posterior.tif is to map.tif. The name '' stands for the file itself."""
    return path.with_stem(f"{path.stem}_{name}") if name else path


def check_outputs(outputs: Iterable[Path], inputs: Iterable[object], overwrite: bool) -> None:
    """Refuse, before any work, to write over an input, or over anything without leave."""
    sources = [source for source in inputs if isinstance(source, str | os.PathLike) and os.path.exists(source)]
    shapefiles = [Path(source) for source in sources if Path(source).suffix.lower() == ".shp"]
    sources += [
        part for file in shapefiles for end in (".dbf", ".shx", ".prj") if (part := file.with_suffix(end)).exists()
    ]
    for output in outputs:
        try:
            status = output.stat()  # once, since another attempt may be replacing it
        except OSError:
            continue
        if any(os.path.samestat(status, os.stat(source)) for source in sources):
            raise OutputError(f"{output} is an input, and an input is never overwritten. Choose another output name.")
        if not stat.S_ISREG(status.st_mode):
            raise OutputError(f"{output} is not a regular file. Give the output a file name.")
        if not overwrite:
            raise OutputError(f"{output} exists. Add --overwrite to replace it, or choose another output name.")


@contextmanager
def staged(output: Path, stale: Sequence[Path] = ()) -> Iterator[Path]:
    """A folder in which to write `output` and its companions under their own names.

    On success they move into place and what is `stale` is removed. On failure nothing changes.
    """
    try:
        with workspace(output) as folder:
            yield folder
            # Ctrl-C reaches only the main thread, which here waits: it cannot part the old files from the new.
            with FileLock(_attempts(output) / _TURN), ThreadPoolExecutor(1) as thread:
                thread.submit(_publish, folder, output, stale).result()
    except OSError as error:
        cause = error.strerror or error.__cause__ or error
        raise OutputError(f"Cannot write {output}: {cause}. Check the folder's free space and permissions.") from error


@contextmanager
def undisturbed(output: Path) -> Iterator[None]:
    """While this lasts, no attempt moves its files into place."""
    with workspace(output), FileLock(_attempts(output) / _TURN):
        yield


def write_file(output: PathLike, content: bytes, overwrite: bool, inputs: Iterable[object] = ()) -> Path:
    output = Path(output)
    check_outputs([output], inputs, overwrite)
    with staged(output) as folder:
        (folder / output.name).write_bytes(content)
    return output


def remove_leftovers(output: Path) -> None:
    """Remove what killed runs left of this output. A live run holds its lock, and is left alone."""
    root = _attempts(output)
    with suppress(OSError):
        for attempt in [path for path in root.iterdir() if path.name != _TURN]:
            with suppress(Timeout, OSError), FileLock(attempt / "lock", timeout=0):
                shutil.rmtree(attempt, ignore_errors=True)
        if os.listdir(root) == [_TURN]:
            (root / _TURN).unlink()
        root.rmdir()


def remove_leftovers_in(folder: Path) -> None:
    for root in folder.glob(".?*.partial"):
        remove_leftovers(root.with_name(root.name[1:].removesuffix(".partial")))


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """A hidden folder for one attempt at `output`. If the process is killed, the next attempt removes it."""
    output.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(output)
    try:
        with _claimed(_attempts(output)) as folder:
            yield folder
    finally:
        remove_leftovers(output)


def _attempts(output: Path) -> Path:
    return output.with_name(f".{output.name}.partial")


@contextmanager
def _claimed(root: Path) -> Iterator[Path]:
    # Until the lock is held, another run may take the folder for a dead one.
    for tries_left in reversed(range(20)):
        attempt = root / secrets.token_hex(6)
        with ExitStack() as held:
            try:
                attempt.mkdir(parents=True)
                held.callback(shutil.rmtree, attempt, ignore_errors=True)
                held.enter_context(FileLock(attempt / "lock"))
                (attempt / "files").mkdir()
            except FileNotFoundError, FileExistsError:
                if tries_left:
                    continue
                raise
            yield attempt / "files"
            return


def _publish(folder: Path, output: Path, stale: Sequence[Path]) -> None:
    """The old `output` goes first and the new one comes last, so a kill never leaves it beside another run's files."""
    made = sorted(folder.iterdir(), key=lambda path: path.name == output.name)
    for path in [output, *stale] if len(made) > 1 else stale:
        path.unlink(missing_ok=True)
    for path in made:
        path.replace(output.with_name(path.name))
