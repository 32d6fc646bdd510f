"""Sending, reading and waiting."""

import random
import subprocess
import threading
import time

from workloads import clock, texts, with_side


@with_side
def send(side, handled):
    """The inbox is read after every fifth send. This stops after 1,000 sends, or after 5 s."""
    side.fill(texts(handled, "old"))
    timings = []
    while len(timings) < 1_000 and sum(timings) < 5_000:
        for text in texts(5):
            clock(timings, side.send, text)
        assert sorted(side.read()) == texts(5)
    return timings


def _listen(side):
    return subprocess.Popen(side.listen_command(), stdout=subprocess.PIPE, text=True)


@with_side
def wake(side, count):
    """From the start of a send until this process has the waiting reader's line."""
    listener, timings = _listen(side), []
    time.sleep(1)
    try:
        for text in texts(count):
            time.sleep(random.uniform(0.1, 0.15))
            sender = threading.Thread(target=side.send, args=[text])
            began = time.perf_counter()
            sender.start()
            while text not in (line := listener.stdout.readline()):
                assert line, "the listener ended"
            timings.append((time.perf_counter() - began) * 1e3)
            sender.join()
            if getattr(side, "listens_once", False):
                listener.communicate()
                listener = _listen(side)
    finally:
        listener.kill()
        listener.communicate()
    return timings


@with_side
def command_send(side):
    def output(command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    timings = []
    for text in texts(12):
        clock(timings, output, side.send_command(text))
        assert text in output(side.read_command())
    return timings
