"""The standard input source: delimited text or JSON Lines, row by row as they arrive."""

from monitor.errors import InputError
from monitor.feeds.source import Intake, Source


class StdinSource(Source, frozen=True, kw_only=True):
    @property
    def recorded(self) -> bool:
        return True

    async def run(self, intake: Intake) -> None:
        import asyncio

        from monitor.feeds.table import live

        try:
            await live.Relay(intake, None).run(live.pipe)
        except InputError as error:
            # A pipe cannot be rewound, so another attempt would start without the header.
            intake.down(str(error))
            await asyncio.Event().wait()
