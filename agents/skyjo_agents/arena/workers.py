"""Spreads a series of matches over the cores, and hands back the results in index order.

The chunks are fixed by who plays, so the number of workers changes nothing but the time. Where they are played:

- on threads, if all agents are bots or thread-safe, for as long as none draws from a global generator;
- in processes, if each of the others can be loaded there and carries nothing from one chunk to the next;
- otherwise in order, by the caller's own objects, while threads measure the luck.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import loky
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from skyjo_agents.arena.playing import Scored, Series, play_chunk, score
from skyjo_agents.support.process import MAX_WORKERS, available_cores, interruptible
from skyjo_agents.support.terminal import printable
from skyjo_env import checks
from skyjo_env.generators import borrowed_globals, global_states

MAX_MATCHES = 10**9
PROCESS_AFTER_SECONDS = 2.0  # about what starting one costs: a shorter run is over sooner without
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def checked_workers(workers: int | None) -> int:
    return available_cores() if workers is None else checks.integer("workers", workers, 1, MAX_WORKERS)


def chunks(series: Series, matches: int) -> Iterator[range]:
    """They start small, so that a slow agent shows progress and a test can stop early. All sizes are even."""
    others = [entrant for entrant in series.entrants if not entrant.scripted]
    if not others and series.judge is None:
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
    series: Series, matches: int, workers: int, label: str | None = None, start: int = 0
) -> Iterator[Iterator[Scored]]:
    """The chunks that hold matches `start` to `matches`; after a failed one, its AgentFailure is raised.

    Leaving the block stops the work. With a label, a terminal shows the progress.
    """
    with interruptible(), ExitStack() as stack:
        show = stack.enter_context(_progress(label, start, matches))

        def in_order() -> Iterator[Scored]:
            for scored in _scored(series, matches, start, workers, stack):
                show(scored.first + len(scored.log))
                yield scored
                if scored.failure:
                    raise scored.failure

        yield in_order()


def _scored(series: Series, matches: int, start: int, workers: int, stack: ExitStack) -> Iterator[Scored]:
    def to_play() -> Iterator[range]:
        return (chunk for chunk in chunks(series, matches) if chunk.stop > start)

    if all(entrant.fits_threads for entrant in series.entrants):
        watched = not all(entrant.is_ours for entrant in series.entrants)
        with stack.enter_context(ExitStack()) as threaded:
            threaded.enter_context(borrowed_globals(0) if watched else nullcontext())
            untouched, (threads, abandoned) = global_states(), _threads(workers, threaded)
            futures = (threads.submit(_play_and_score, series, chunk, abandoned) for chunk in to_play())
            for future in _ahead(futures, 2 * workers):
                scored = future.result()
                if watched and global_states() != untouched:
                    break  # threads draw in no fixed order, so this chunk and the rest are played again, seeded
                yield scored
                start = scored.first + len(scored.log)
            else:
                return
    for future in _ahead(_submitted(series, to_play(), workers, stack), 2 * workers):
        try:
            yield future.result()
        except BrokenExecutor as error:
            raise ValueError(f"a worker process died; try with one worker ({error})") from error


def _threads(workers: int, stack: ExitStack) -> tuple[ThreadPoolExecutor, threading.Event]:
    threads, abandoned = ThreadPoolExecutor(workers), threading.Event()
    stack.callback(threads.shutdown, cancel_futures=True)
    stack.callback(abandoned.set)
    return threads, abandoned


def _ahead(futures: Iterator[Future[Scored]], most: int) -> Iterator[Future[Scored]]:
    """The same futures, with up to `most` submitted early: enough to keep the cores busy, and memory flat."""
    pending: deque[Future[Scored]] = deque()
    for future in futures:
        pending.append(future)
        while pending and (len(pending) >= most or pending[0].done()):
            yield pending.popleft()
    yield from pending


def _submitted(series: Series, todo: Iterator[range], workers: int, stack: ExitStack) -> Iterator[Future[Scored]]:
    threads, _ = _threads(workers, stack)
    everyone = [*series.entrants, *([series.judge.entrant] if series.judge else [])]
    portable, started = workers > 1 and all(entrant.fits_processes for entrant in everyone), time.monotonic()
    for chunk in todo:
        played = play_chunk(series, chunk)
        scored = threads.submit(score, series, played)
        if workers == 1:
            scored.result()
        yield scored
        if played.failure:
            return
        if portable and time.monotonic() - started >= PROCESS_AFTER_SECONDS:
            break
    else:
        return
    # Unlike multiprocessing, loky neither forks nor runs the caller's script again.
    lifeline, own_end = multiprocessing.Pipe(duplex=False)
    stack.callback(lifeline.close)
    stack.callback(own_end.close)
    processes = loky.ProcessPoolExecutor(workers, initializer=_join, initargs=(series, lifeline), env=_ONE_THREAD)
    stack.callback(processes.shutdown, kill_workers=True)
    yield from (processes.submit(_play_in_process, chunk) for chunk in todo)


def _play_and_score(series: Series, chunk: range, abandoned: threading.Event | None = None) -> Scored:
    return score(series, play_chunk(series, chunk, abandoned))


_this_process: dict[str, Any] = {}


def _join(series: Series, lifeline: Any) -> None:
    threading.Thread(target=_leave_with_caller, args=[lifeline], daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller ends the workers
    _this_process["series"] = series


def _leave_with_caller(lifeline: Any) -> None:
    """Nothing is ever sent: the pipe closes when the caller is gone, even if it was killed."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)


def _play_in_process(chunk: range) -> Scored:
    return _play_and_score(_this_process["series"], chunk)


@contextmanager
def _progress(label: str | None, done: int, total: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    hidden = label is None or not console.is_interactive
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(printable(label or ""), completed=done, total=total)
        yield lambda completed: bar.update(task, completed=completed)
