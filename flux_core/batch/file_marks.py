"""Two ways to tell whether a file has changed: a sure one that reads it, and a quick one that does not."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import FluxError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cure = "Check that it is there, and that no other program holds it."
        raise FluxError(f"Cannot read {path} ({error.strerror}). {cure}") from error


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with reading(path), path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def file_stamp(path: Path) -> str:
    """Equal for a file that nobody has touched. Files unpacked together can agree in all but the path."""
    with reading(path):
        status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"
