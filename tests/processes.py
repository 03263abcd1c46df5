"""Other processes, for tests that kill or race them. They start with dpm already imported."""

import itertools
import multiprocessing
import os
import re
import signal
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "dpm.pipeline.run", "scipy.ndimage", __name__])


def killed_at_rename(count, action, among=""):
    """Run ``action`` until it is about to make its rename number ``count``. False if it ends.

    Only renames count whose old or new path matches ``among``.
    """
    process = _CONTEXT.Process(target=_die_at_rename, args=(count, action, among))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def race(*actions):
    """Start the actions at one instant, each in its own process, and require all to succeed."""
    barrier = _CONTEXT.Barrier(len(actions))
    processes = [_CONTEXT.Process(target=_start_together, args=(barrier, a)) for a in actions]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(actions)


def _die_at_rename(count, action, among):
    renames = itertools.count()

    def watch(event, paths):
        counts = event == "os.rename" and any(re.search(among, str(path)) for path in paths[:2])
        if counts and next(renames) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    action()


def _start_together(barrier, action):
    barrier.wait()
    action()
