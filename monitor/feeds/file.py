"""The file source: a recording replayed, or a log followed as it grows."""

from pathlib import Path

from monitor.errors import InputError
from monitor.feeds.source import Intake, Source


class FileSource(Source, frozen=True, kw_only=True):
    """`rate` is in rows a second. Without it, the file is read as fast as it can be scored."""

    path: Path
    follow: bool = False
    rate: float | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and not self.rate > 0:
            raise InputError(f"rate is in rows a second and must be above 0, not {self.rate:g}")

    @property
    def recorded(self) -> bool:
        return True

    def check(self) -> None:
        # A logger may not have begun its file yet, but its folder must be there.
        awaited = self.follow and not self.path.exists() and self.path.parent.is_dir()
        if not (self.path.is_file() or awaited):
            raise InputError(f"no such file: {self.path}")

    async def run(self, intake: Intake) -> None:
        from monitor.feeds.table import live

        read = live.follow if self.follow else live.replay
        await live.Relay(intake, self.rate).run(lambda relay: read(self.path, relay))
