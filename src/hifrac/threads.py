"""Spread work over the cores, in order and in bounded memory.

`map_chunks` and `in_threads` are parallel forms of `map`, and `consume_in_thread` overlaps writing with computing.

Ctrl-C inside Python's own queues, futures, thread starts and joins can leave a lock held, and the program hung. So
threads are started with interrupts held, and waited for only on a SimpleQueue, whose methods cannot be cut in two.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from hifrac.interrupts import interrupts_held
from hifrac.progress import track

T = TypeVar("T")
# A chunk is small enough that its temporary arrays stay in the processor's cache.
CHUNK_ROWS = 32_768
# A signal does not wake a waiting thread on every system, so no single wait is longer than this.
LONGEST_WAIT_S = 0.2
# With more threads than this, Python's lock is the limit.
MOST_THREADS = 8

_this_thread = threading.local()


def map_chunks(
    function: Callable[[Any], T], parts: Iterable[Any], chunk_rows: int, doing: str = "", total: int | None = None
) -> Iterator[T]:
    """Cut each of `parts` into chunks, and yield `function` of each chunk in order, computed on every core.

    A part is anything that has a length and can be sliced, and an empty one gives one empty chunk. If `doing` is given,
    it labels the progress that is shown towards `total` rows.
    """
    chunks = (part[start : start + chunk_rows] for part in parts for start in range(0, len(part) or 1, chunk_rows))
    with track(doing, total) if doing else nullcontext(lambda n_rows: None) as advance:
        for n_rows, result in in_threads(lambda chunk: (len(chunk), function(chunk)), chunks):
            advance(n_rows)
            yield result


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """Yield `function` of each item in order, computed on every core and only a few items ahead of the consumer."""
    items = iter(items)
    first_items = deque(islice(items, 2))
    has_several = len(first_items) == 2
    # They are popped, so that their memory is freed once they have been used.
    items = chain((first_items.popleft() for _ in range(len(first_items))), items)
    if not has_several or getattr(_this_thread, "is_worker", False):  # In a worker, an outer call fills the cores.
        yield from map(function, items)
        return

    def work(item: Any) -> T:
        _this_thread.is_worker = True
        return function(item)

    n_threads = worker_threads()
    # An unfinished generator may be collected in one of its own threads, which must not then wait for itself.
    with thread_pool(n_threads, wait=False) as start:
        pending: deque[SimpleQueue[Future[T]]] = deque()  # Each task has a queue of its own, which keeps the order.
        for item in items:
            pending.append(SimpleQueue())
            start(pending[-1], work, item)
            if len(pending) > 2 * n_threads:
                yield receive(pending.popleft()).result()
        while pending:
            yield receive(pending.popleft()).result()


def consume_in_thread(consume: Callable[[Iterator[T]], None], items: Iterable[T]) -> None:
    """Run `consume(items)` in a second thread, while this one computes the next item.

    If the items stop early, the consumer's iterator raises, so that it cannot take them for complete.
    """
    to_consumer: SimpleQueue[Any] = SimpleQueue()
    # The consumer sends None when it has room for an item, and its own future when it has returned or failed.
    from_consumer: SimpleQueue[Future | None] = SimpleQueue()
    end_of_items = object()
    abandoned = object()

    def received_items() -> Iterator[T]:
        while (item := to_consumer.get()) is not end_of_items:
            if item is abandoned:
                raise CancelledError
            from_consumer.put(None)
            yield item

    from_consumer.put(None)
    with thread_pool(1) as start:
        try:
            start(from_consumer, consume, received_items())
            finished = None
            for item in items:
                if finished := receive(from_consumer):
                    break
                to_consumer.put(item)
            to_consumer.put(end_of_items)
            while finished is None:
                finished = receive(from_consumer)
            finished.result()
        finally:
            to_consumer.put(abandoned)


@contextmanager
def thread_pool(n_threads: int, wait: bool = True) -> Iterator[Callable[..., Future]]:
    """Yield `start(finished, function, *arguments)`, which runs a task and then puts its future in that queue.

    When the block ends, tasks that have not begun are dropped. With `wait`, it waits for the others.
    """
    pool = ThreadPoolExecutor(n_threads)
    n_started = 0
    ended: SimpleQueue[None] = SimpleQueue()

    def start(finished: SimpleQueue[Future], function: Callable[..., Any], *arguments: Any) -> Future:
        nonlocal n_started
        with interrupts_held():
            future = pool.submit(function, *arguments)
            future.add_done_callback(finished.put)
            future.add_done_callback(lambda _: ended.put(None))
            n_started += 1
        return future

    try:
        yield start
    finally:
        with interrupts_held():
            pool.shutdown(wait=False, cancel_futures=True)
        for _ in range(n_started if wait else 0):
            receive(ended)


def receive(queue: SimpleQueue[T]) -> T:
    """Wait for the queue's next item, in a way that Ctrl-C can interrupt safely."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=LONGEST_WAIT_S)


def worker_threads() -> int:
    """Return how many threads to use: one for each core that this process may use, up to MOST_THREADS."""
    n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(MOST_THREADS, n_cores)
