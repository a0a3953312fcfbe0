"""A JSON Lines file. It is opened for each write, so it can be rotated by renaming."""

import os
from pathlib import Path
from typing import ClassVar

import msgspec

from monitor.errors import InputError
from monitor.sinks.sink import Message, Sink, Undelivered, in_own_thread


class FileSink(Sink, frozen=True, kw_only=True):
    path: Path

    batch: ClassVar[int] = 500

    def check(self) -> None:
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise InputError(f"{self.path} is not a file in a folder that exists")

    async def send(self, messages: list[Message]) -> None:
        lines = msgspec.json.Encoder().encode_lines(messages)
        try:
            await in_own_thread(lambda: self._append(lines))
        except OSError as error:
            raise Undelivered(f"{self.path}: {error.strerror}") from None

    def _append(self, lines: bytes) -> None:
        with self.path.open("a+b") as file:
            # A crash or a full disk may have left half a line, which must not spoil the next.
            if (size := file.tell()) and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.write(b"\n")
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
