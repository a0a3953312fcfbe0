"""The source that senders post to."""

from monitor.feeds.source import Intake, Source


class HttpSource(Source, frozen=True, kw_only=True):
    """`split` names the key, tag or column that says which machine a row is from."""

    split: str | None = None

    @property
    def split_label(self) -> str | None:
        return self.split

    async def run(self, intake: Intake) -> None:
        import asyncio

        # The daemon's own server takes the requests.
        intake.up()
        await asyncio.Event().wait()
