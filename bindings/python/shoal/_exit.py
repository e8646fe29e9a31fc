"""What becomes of open kvstores when the interpreter exits."""

import atexit
import os
import sys

from shoal import _core

# A store stays here until it is closed, because one that is merely dropped fails its job.
open_stores: set[_core.Store] = set()


def describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="replace").decode()


@atexit.register
def _leave_jobs() -> None:
    _core.stop_other_threads()
    interactive = hasattr(sys, "ps1")
    uncaught = None if interactive else getattr(sys, "last_value", None)
    while open_stores:
        store = open_stores.pop()
        if uncaught is None:
            store.close()
        else:
            store.abort(describe(uncaught))


def _leave_jobs_to_parent() -> None:
    atexit.unregister(_leave_jobs)
    _core.keep_for_ever(set(open_stores))  # Freeing one would wait for its thread.


os.register_at_fork(after_in_child=_leave_jobs_to_parent)
