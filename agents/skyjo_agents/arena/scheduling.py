"""Spreads matches over the cores, and hands back the results in order.

Chunks are fixed by who plays, so the number of workers changes nothing but the time. Our own agents play on threads. A
user's may remember things, so it plays in order on the calling thread, unless the user asks for `Processes`.
"""

import functools
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import cloudpickle

from skyjo_agents.arena.series import Scored, Series, play_chunk, score
from skyjo_agents.support.process import MAX_WORKERS, available_cores, interruptible, process_pool
from skyjo_agents.support.terminal import progress_bar, say
from skyjo_env import checks

MAX_MATCHES = 10**9

Submit: TypeAlias = Callable[[int, range], Future[Scored]]
"""Starts on a chunk of the series with that index."""


class Processes(int):
    """As `workers=Processes(8)`: play in that many processes, each with instances of its own.

    That puts a user's agent on several cores, and promises that it carries nothing from one match to the next.
    """


def checked_workers(workers: int | None) -> int:
    count = available_cores() if workers is None else checks.integer("workers", workers, 1, MAX_WORKERS)
    return Processes(count) if isinstance(workers, Processes) else count


def chunks(series: Series, matches: int) -> Iterator[range]:
    """The matches that are played together. All sizes are even.

    They start small, so that a slow agent shows progress and a test can stop early.
    """
    others = [entrant for entrant in series.entrants if not entrant.scripted]
    if series.chunk_size:
        smallest = largest = series.chunk_size
    elif not others and series.luck_judge is None:
        smallest, largest = 512, 2048
    elif all(entrant.batched for entrant in others):
        smallest, largest = 8, 256
    else:
        smallest, largest = 4, 128
    first = 0
    while first < matches:
        size = min(max(first // 8 * 2, smallest), largest)
        yield range(first, min(first + size, matches))
        first += size


@contextmanager
def results(
    all_series: Sequence[Series], matches: int, workers: int, label: str | None = None, start: int = 0
) -> Iterator[Iterator[Scored]]:
    """The chunks that hold matches `start` to `matches`, of each series in turn. A failed one is the last, and raises.

    Leaving the block stops the work. With a label, it says how the cores are used, and shows the progress.
    """
    if label:
        say(_choice_of_cores(all_series, workers))
    with interruptible(), ExitStack() as stack:
        show, total = stack.enter_context(progress_bar(label is not None)), matches * len(all_series)
        submit = (_in_processes if isinstance(workers, Processes) else _on_threads)(all_series, workers, stack)
        futures = (
            (index, submit(index, chunk))
            for index, series in enumerate(all_series)
            for chunk in chunks(series, matches)
            if chunk.stop > start
        )

        def in_order() -> Iterator[Scored]:
            for index, future in _ahead(futures, 2 * workers):
                scored = replace(future.result(), series=index)
                done = index * matches + scored.first + len(scored.log)
                show(done / total, f"{label}: {done:,} of {total:,} matches")
                yield scored
                if scored.failure:
                    raise scored.failure

        try:
            yield in_order()
        except BrokenExecutor as error:
            raise ValueError(f"a worker process died; try without processes ({error})") from error


def _choice_of_cores(all_series: Sequence[Series], workers: int) -> str:
    users = [entrant.name for series in all_series for entrant in series.entrants if not entrant.is_ours]
    if isinstance(workers, Processes):
        return f"Playing in {workers:d} process{'es' * (workers > 1)}."
    if workers == 1 or not users:
        return f"Playing on {workers} core{'s' * (workers > 1)}."
    return (
        f"Playing on 1 core of {workers}, since {users[0]} may remember things. If it carries nothing from match to "
        f"match, give --processes {workers}, or workers=Processes({workers})."
    )


def _ahead(futures: Iterator[tuple[int, Future[Scored]]], most: int) -> Iterator[tuple[int, Future[Scored]]]:
    """The same futures, with up to `most` submitted early: enough to keep the cores busy, and memory flat."""
    pending: deque[tuple[int, Future[Scored]]] = deque()
    for each in futures:
        pending.append(each)
        while pending and (len(pending) >= most or pending[0][1].done()):
            yield pending.popleft()
    yield from pending


def _on_threads(all_series: Sequence[Series], workers: int, stack: ExitStack) -> Submit:
    threads, abandoned = ThreadPoolExecutor(workers), threading.Event()
    stack.callback(threads.shutdown, cancel_futures=True)
    stack.callback(abandoned.set)

    def submit(index: int, chunk: range) -> Future[Scored]:
        series = all_series[index]
        if all(entrant.is_ours for entrant in series.entrants):
            return threads.submit(lambda: score(series, play_chunk(series, chunk, abandoned)))
        played = play_chunk(series, chunk)
        scored = threads.submit(score, series, played)  # luck and errors are measured meanwhile
        if workers == 1 or played.failure:
            scored.result()
        return scored

    return submit


def _in_processes(all_series: Sequence[Series], workers: int, stack: ExitStack) -> Submit:
    try:
        pickled = cloudpickle.dumps(list(all_series))
    except Exception as error:
        advice = "give its class or its name, from which each process builds it"
        raise ValueError(f"an agent cannot be sent to other processes ({error}): {advice}") from None
    processes = stack.enter_context(process_pool(int(workers), functools.partial(_receive, pickled)))
    return functools.partial(processes.submit, _play_in_process)


_this_process: dict[str, Any] = {}


def _receive(pickled: bytes) -> None:
    """Keep the series in this worker process. The first task unpickles them, so that an error reaches the caller."""
    _this_process["all_series"] = functools.cache(lambda: pickle.loads(pickled))


def _play_in_process(index: int, chunk: range) -> Scored:
    series = _this_process["all_series"]()[index]
    return score(series, play_chunk(series, chunk))
