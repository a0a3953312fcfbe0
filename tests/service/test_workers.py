import asyncio
import time
from functools import partial

from monitor.service.workers import Workers


def test_a_job_that_fails_or_is_given_up_spoils_no_other():
    def job(number):
        time.sleep(0.002)
        return 12 // number

    async def main():
        workers = Workers()
        tasks = [asyncio.create_task(workers.score(partial(job, n))) for n in (1, 0, 2, 3, 4, 6)]
        await asyncio.sleep(0)
        tasks[2].cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        outcomes.append(await workers.score(partial(job, 12)))
        workers.close()
        return [each if isinstance(each, int) else type(each) for each in outcomes]

    assert asyncio.run(main()) == [12, ZeroDivisionError, asyncio.CancelledError, 4, 3, 2, 1]
