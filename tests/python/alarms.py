"""Signals that come while a call waits."""

import contextlib
import signal


@contextlib.contextmanager
def alarm(handler, times=1):
    """Run a signal handler inside a call that waits: where two signals in a row find the thread."""
    seen_at = None

    def ring(_, frame):
        nonlocal seen_at, times
        earlier, seen_at = seen_at, (frame, frame.f_lasti)
        if earlier == seen_at:
            times -= 1
            handler()
        if times:
            signal.setitimer(signal.ITIMER_REAL, 0.01)

    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def ctrl_c():
    raise KeyboardInterrupt
