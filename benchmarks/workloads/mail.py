"""Sending, reading and waiting."""

import random
import subprocess
import threading
import time
from pathlib import Path

from workloads import clock, texts, together, with_side


def _exchange(side, handled):
    side.fill(texts(handled, "old"), handled=True)
    sends, reads = [], []
    while len(reads) < 200 and sum(sends) < 5_000:
        for text in texts(5):
            clock(sends, side.send, text)
        assert sorted(clock(reads, side.read)) == texts(5)
    return sends, reads


@with_side
def send(side, handled):
    return _exchange(side, handled)[0]


@with_side
def send_first(side, count):
    """Into a new inbox, from a process that has sent nothing yet."""
    timings = []
    for text in texts(count):
        clock(timings, side.send, text)
    assert len(side.read()) == count
    return timings


@with_side
def read_five(side, handled):
    return _exchange(side, handled)[1]


@with_side
def send_onto_unread(side, unread):
    side.fill(texts(unread, "old"), handled=False)
    timings = []
    for text in texts(60):
        clock(timings, side.send, text)
    assert len(side.read()) == unread + 60
    return timings


@with_side
def send_batch(side, size):
    timings = []
    for _ in range(20):
        clock(timings, side.send_many, texts(size))
        assert len(side.read()) == size
    return timings


@with_side
def drain(side, unread):
    side.fill(texts(unread), handled=False)
    timings = []
    assert len(clock(timings, side.read)) == unread
    assert not side.read()
    return timings


@with_side
def contend(side, senders, each):
    """The time until all senders are done."""

    def write(number):
        for text in texts(each, f"sender-{number}"):
            side.send(text)

    timings = []
    clock(timings, together, write, senders)
    assert side.count_unread() == senders * each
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
def idle_cpu(side, seconds):
    """Milliseconds of CPU for each second that a reader waits. Linux only."""

    def used():
        threads = Path(f"/proc/{listener.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)

    listener = _listen(side)
    try:
        time.sleep(2)
        before = used()
        time.sleep(seconds)
        return [(used() - before) / 1e6 / seconds]
    finally:
        listener.kill()
        listener.communicate()


def _commands(side):
    def output(command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    sends, reads = [], []
    for text in texts(12):
        clock(sends, output, side.send_command(text))
        assert text in clock(reads, output, side.read_command())
    return sends, reads


@with_side
def command_send(side):
    return _commands(side)[0]


@with_side
def command_read(side):
    return _commands(side)[1]
