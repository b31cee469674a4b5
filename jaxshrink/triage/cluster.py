"""Examine items on a Dask cluster. Everything travels in the task and its result."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial

from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.triage.apart import call_apart
from jaxshrink.triage.bundle import whole_folder
from jaxshrink.triage.examine import examine
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import python_path

CONNECT_SECONDS = 15


class SchedulerLost(JaxshrinkError):
    exit_status = 1


def on_cluster(address: str, items: Sequence[Item], settings: Settings) -> Iterator[tuple[Item, ItemResult]]:
    """The scheduler gives a lost worker's items to another one."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UsageError("--scheduler needs Dask. Install jaxshrink with its `dask` extra.") from None
    # The folders of a passed PYTHONPATH exist only here.
    shipped = tuple(map(whole_folder, python_path(settings.passed)))
    passed = {name: value for name, value in settings.passed.items() if name != "PYTHONPATH"}
    settings = dataclasses.replace(settings, passed=passed)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        futures = {}
        for item in items:
            sent = dataclasses.replace(item, libraries=item.libraries + shipped)
            # As arguments of `submit`, Dask would search them for tasks and keys.
            futures[client.submit(partial(_on_a_worker, sent, settings), pure=False)] = item
        for future in as_completed(futures, loop=client.loop):
            item = futures.pop(future)
            if future.cancelled():
                raise SchedulerLost(
                    f"The connection to the Dask scheduler at {address} was lost.\n"
                    "The finished items are kept. Run the same command again for the rest."
                )
            try:
                finding = future.result()
            except Exception as error:
                finding = ItemResult("error", f"The cluster could not run it: {error!r}")
            future.release()  # or the loss of its worker would have it computed again
            yield item, finding


def _on_a_worker(item: Item, settings: Settings) -> ItemResult:
    """Dask cannot stop a thread. So the item runs in a process, which ends once nobody waits for it."""
    from distributed import Reschedule, Status, get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def leave_if_unwanted() -> None:
        if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            raise Reschedule  # another worker gets the item, if the batch is still there

    return call_apart(partial(examine, item, settings), "The item's process failed", watch=leave_if_unwanted)
