import asyncio
import threading

from warplens.lsp.analysis_thread import AnalysisThread
from warplens_rules.analysis.analysis import Cancelled


async def test_an_idle_job_makes_way_for_a_patient_one_and_starts_again():
    thread, started, done = AnalysisThread(), threading.Event(), []

    def solve(cancelled):
        started.set()
        while not done:
            if cancelled():
                raise Cancelled
        done.append("solver")

    solving = asyncio.create_task(thread.run_when_idle(solve))
    await asyncio.to_thread(started.wait)
    await thread.run_when_calm(lambda _: done.append("trial"))
    await solving
    assert done == ["trial", "solver"]
