"""Senders, readers, claimers and writers in Claude Code's manner, killed and paused at random.

Each notes what it was told in one file, and `history.broken_promises` judges that. The seed fixes
who is struck and when; the scheduler does the rest.
"""

import json
import mmap
import os
import random
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from crewpost import CrewpostError, Team
from support import history, native

READERS = ("r0", "r1")
STALE_SECONDS = 10
_BACKLOG = 100


def _body(number):
    return f"{number} {'é' * (3_000 if number % 50 == 0 else number % 200)}"


class Chaos:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._path = Path.home() / "history"
        self._history = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._roles = {
            **{f"keyed{n}": partial(self._send, to, keyed=True) for n, to in enumerate(READERS)},
            **{f"plain{n}": partial(self._send, to, keyed=False) for n, to in enumerate(READERS)},
            **{f"native{n}": partial(self._write_natively, to) for n, to in enumerate(READERS)},
            **dict.fromkeys(READERS, self._read),
            **dict.fromkeys(("c0", "c1", "c2"), self._claim),
        }
        # Shared, so that a worker's successor goes on from its number.
        self._slots = {name: 2 * index for index, name in enumerate(self._roles)}
        self._numbers = memoryview(mmap.mmap(-1, 16 * len(self._roles))).cast("q")
        self._pids, self._paused = {}, {}
        self.strikes = Counter()

    def run(self, operations, kills, long_pauses):
        """Returns the history."""
        team = Team.create("crew")
        for name in self._roles:
            team.join(name)
        try:
            for name in self._roles:
                self._start(name)
            wanted = Counter({"kill": kills, "long pause": long_pauses})
            while (done := min(self.operations / operations, 1)) < 1 or wanted - self.strikes:
                time.sleep(self._random.uniform(0, 0.04))
                self._resume(time.monotonic())
                if self.strikes["long pause"] < done * long_pauses and not self._paused:
                    self._pause_a_lock_holder()
                elif self.strikes["kill"] < done * kills:
                    self._strike()
            time.sleep(max([0, *(end - time.monotonic() for end in self._paused.values())]))
            self._resume(float("inf"))
            time.sleep(0.2)
        finally:
            for name in list(self._pids):
                self._kill(name)
        for name in READERS:
            while self._read_once(team.member(name), 0):
                pass
        for task in team.tasks.all():
            self._note("board", "", task.id, task.status, task.result)
        native.assert_valid()
        return [json.loads(line) for line in self._path.read_text().splitlines()]

    @property
    def operations(self):
        return sum(self._numbers[1::2])

    def _start(self, name):
        if pid := os.fork():
            self._pids[name] = pid
            return
        try:
            member = Team.open("crew").member(name)
            while True:
                with suppress(CrewpostError):  # as when it has waited for one who is paused
                    self._roles[name](member)
        except BaseException:  # noqa: BLE001  (nothing may unwind into the parent's pytest)
            self._note("crashed", name, traceback.format_exc())
        finally:
            os._exit(1)

    def _kill(self, name):
        os.kill(pid := self._pids.pop(name), signal.SIGKILL)
        os.waitpid(pid, 0)
        lock = Path(f"{native.inbox(f'r{name[-1]}')}.lock")
        with suppress(FileNotFoundError):
            # As if ten seconds had passed, or each such kill would stop the run for so long.
            if name.startswith("native") and lock.stat().st_mode & 0o100:
                os.utime(lock, (0, 0))

    def _strike(self):
        name = self._random.choice([name for name in self._roles if name not in self._paused])
        if self._random.random() < 0.3:
            self._pause(name, self._random.uniform(0.01, 0.3), "pause")
            return
        self._kill(name)
        self.strikes["kill"] += 1
        self._start(name)

    def _pause_a_lock_holder(self):
        """Ours and theirs in turn, for longer than it takes a lock to go stale."""
        name = ("native0", "plain1", "r0", "native1", "keyed0")[self.strikes["long pause"] % 5]
        lock = Path(f"{native.inbox(f'r{name[-1]}')}.lock")

        def holder():
            with suppress(FileNotFoundError):
                status = lock.stat()
                return bool(status.st_mode & 0o100) == name.startswith("native") and status.st_mtime

        os.kill(self._pids[name], signal.SIGSTOP)
        time.sleep(0.005)
        if (held := holder()) and not time.sleep(0.1) and holder() == held:
            self._pause(name, STALE_SECONDS + 1.5, "long pause")
        else:
            os.kill(self._pids[name], signal.SIGCONT)

    def _pause(self, name, seconds, kind):
        os.kill(self._pids[name], signal.SIGSTOP)
        self._paused[name] = time.monotonic() + seconds
        self.strikes[kind] += 1

    def _resume(self, now):
        for name in [name for name, end in self._paused.items() if end <= now]:
            os.kill(self._pids[name], signal.SIGCONT)
            del self._paused[name]

    def _note(self, kind, name, *details):
        os.write(self._history, json.dumps([kind, name, *details]).encode() + b"\n")
        if name and kind != "crashed":
            self._numbers[self._slots[name] + 1] += 1

    def _next(self, name):
        self._numbers[self._slots[name]] += 1
        return self._numbers[self._slots[name]]

    def _wait_for_reader(self, to):
        senders = (slot for name, slot in self._slots.items() if name[1:-1] and name[-1] == to[-1])
        if (
            sum(self._numbers[slot + 1] for slot in senders)
            > self._numbers[self._slots[to] + 1] + _BACKLOG
        ):
            time.sleep(0.02)

    def _send(self, to, member, *, keyed):
        self._wait_for_reader(to)
        # A keyed sender repeats what it is not sure of. The other goes on to its next.
        number = self._numbers[self._slots[member.name]] + 1 if keyed else self._next(member.name)
        try:
            member.send(to, _body(number), key=str(number) if keyed else None)
        except CrewpostError:
            if not keyed:
                self._note("refused", member.name, number)
            raise
        self._note("sent", member.name, number)
        if keyed:
            self._next(member.name)

    def _write_natively(self, to, member):
        """As Claude Code 2.1.358 does: it breaks a stale lock, and writes even if its own was."""
        self._wait_for_reader(to)
        path, number = native.inbox(to), self._next(member.name)
        lock, draft = Path(f"{path}.lock"), Path(f"{path}.tmp.{member.name}")
        while True:
            # A pause may come just as the lock is made, and must count towards the lock's age.
            began = time.time()
            with suppress(FileExistsError):
                lock.mkdir()
                break
            with suppress(FileNotFoundError):
                if time.time() - lock.stat().st_mtime > STALE_SECONDS:
                    lock.rmdir()
            time.sleep(0.002)
        entry = {
            "from": member.name,
            "text": _body(number),
            "timestamp": "2027-01-01T00:00:00.000Z",
        }
        entry |= {"read": False, "msg_id": f"{member.name}-{number}"}
        draft.write_text(json.dumps([*native.load(path), entry], indent=2))
        draft.replace(path)
        with suppress(FileNotFoundError):
            lock.rmdir()
        if time.time() - began < STALE_SECONDS:  # else it knows that its lock was no protection
            self._note("sent", member.name, number)
        time.sleep(0.01)

    def _read(self, member):
        self._read_once(member, 0.2)

    def _read_once(self, member, timeout):
        with member.receive(timeout) as messages:
            self._handle(member, messages)
        return messages

    def _handle(self, member, messages):
        time.sleep(0.005 * bool(messages))  # handling takes time, in which a kill may come
        for message in messages:
            number = int(message.text.split()[0])
            whole = message.text == _body(number)
            self._note("handled", member.name, message.sender, number, whole, message.redelivered)

    def _claim(self, member):
        if (task := member.claim(ttl=0.2)) is None:
            self._note("added", member.name, member.team.tasks.add("Work").id)
            return
        self._note("claimed", member.name, task.id, task.fence, task.claim.at, task.claim.expires)
        member.complete(task, str(task.fence))
        self._note("completed", member.name, task.id, task.fence)
        if not history.is_kept(task.id):
            member.team.tasks.delete(task)


def main(operations=1_000_000, kills=1_000, long_pauses=15, seed=1):
    began, chaos = time.monotonic(), Chaos(seed)
    notes = chaos.run(operations, kills, long_pauses)
    faults = list(history.broken_promises(notes))
    repeats = sum(note[0] == "handled" and note[-1] for note in notes)
    print(
        f"{chaos.operations:,} operations in {time.monotonic() - began:.0f} s", dict(chaos.strikes)
    )
    print(dict(Counter(note[0] for note in notes)), f"{repeats:,} marked as repeats")
    print(*faults[:20], f"{len(faults)} broken promises", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
