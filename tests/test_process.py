import signal

import pytest

from jaxpc import process


def test_sigterm_stops_the_main_thread_and_the_workers():
    with process.interruptible():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            process.stop_if_interrupted()
    process.stop_if_interrupted()
