"""Reads a file as it grows, and notices when it is rotated, truncated or written anew."""

import glob
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

POLL_SECONDS = 0.2
_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16


class Replaced(Exception):
    """The path now holds another file, or other content."""


def fingerprint(head: bytes) -> list[int]:
    """Know a file by its beginning, which renaming, copying and appending all leave alone."""
    return [min(len(head), _HEAD_BYTES), zlib.crc32(head[:_HEAD_BYTES])]


def read_head(path: Path, size: int = _HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def has_fingerprint(path: Path, known: list[int]) -> bool:
    try:
        return path.is_file() and fingerprint(read_head(path, known[0])) == known
    except OSError:
        return False


def find_rotated(path: Path, known: list[int]) -> Path | None:
    """Look for a file at its path, and then beside it, under a name that starts alike."""
    siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}*"))
    return next((each for each in [path, *siblings] if has_fingerprint(each, known)), None)


def wait_until_written(path: Path, sleep: Callable[[float], None]) -> None:
    """Let a program that saves its whole file anew finish, or old rows would pass for new."""
    sizes = [-1]
    for _ in range(10):
        sizes.append(path.stat().st_size if path.exists() else 0)
        if sizes[-1] == sizes[-2] > 0:
            return
        sleep(POLL_SECONDS)


class Tail:
    """Yields the bytes of `file` for as long as it is the file at `path`, then raises Replaced."""

    def __init__(self, file: BinaryIO, path: Path, sleep: Callable[[float], None]) -> None:
        self._file, self._path, self._sleep = file, path, sleep
        self.head = b""
        self.superseded = False
        self._last = b""

    @property
    def mid_line(self) -> bool:
        return not self._last.rstrip(b"\0").endswith((b"\n", b"\r")) and bool(self._last)

    def __iter__(self) -> Iterator[bytes]:
        while self._is_intact():
            # Asked before reading, so that the old file's last lines are not missed.
            succeeded = self._has_successor()
            if chunk := self._file.read(_CHUNK_BYTES):
                self.head += chunk[: _HEAD_BYTES - len(self.head)]
                self._last = (self._last + chunk[-256:])[-256:]
                yield chunk
            elif succeeded:
                self.superseded = True
                break
            else:
                self._sleep(POLL_SECONDS)
        raise Replaced

    def _is_intact(self) -> bool:
        """The size would not do: a truncated file may already have grown back."""
        handle, offset = self._file.fileno(), self._file.tell() - len(self._last)
        same_end = os.pread(handle, len(self._last), offset) == self._last
        return same_end and os.pread(handle, len(self.head), 0) == self.head

    def _has_successor(self) -> bool:
        """A logger writes on to the renamed file until it has opened the new one."""
        try:
            now = self._path.stat()
        except FileNotFoundError:
            return False
        return now.st_size > 0 and not os.path.samestat(now, os.fstat(self._file.fileno()))
