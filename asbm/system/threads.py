"""Running file work in threads, a bounded distance ahead of whoever uses the results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched

THREADS = min(8, max(1, (os.cpu_count() or 1) - 1))


def ahead[T, R](work: Callable[[T], R], items: Iterable[T], chunk: int) -> Iterator[R]:
    """``map(work, items)``, in order, with a few chunks in progress and no more in memory."""
    pending: deque[Future[list[R]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for batch in batched(items, chunk):
            pending.append(pool.submit(list, map(work, batch)))
            if len(pending) > THREADS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
