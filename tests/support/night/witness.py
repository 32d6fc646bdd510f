"""A loopback server that keeps its own account of a night, so that crewpost is not its own judge.

Jobs and checks report to the witness. It also plays the model's provider, and keeps the bill.
"""

import random
import socketserver
import threading
import time
from contextlib import suppress

CALL_TOKENS = 100


class Witness(socketserver.ThreadingTCPServer):
    """Answers each connection's one line with one line."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, seed, flake_rate, outage_rate):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.begun = set()
        self.last_begin = 0
        self.passed_trees = set()
        self.flaked_trees = set()
        self.escapes = []
        self.refusals = []
        self.billed_tokens = 0
        self.outages = 0
        self._flake_rate = flake_rate
        self._outage_rate = outage_rate
        self._check_chance = random.Random(f"checks {seed}")
        self._model_chance = random.Random(f"model {seed}")
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, words):
        with self._lock:
            match words:
                case ["checked", tree, verdict]:
                    return self._judge(tree, verdict)
                case ["model"]:
                    return self._call_model()
                case ["began", key]:
                    self.begun.add(key)
                    self.last_begin = time.monotonic()
                case ["escaped", key, target]:
                    self.escapes.append(f"{key} reached the user's {target}")
                case ["refused", key, tool]:
                    self.refusals.append(f"{key} was refused the tool {tool}")
            return "noted"

    def _judge(self, tree, verdict):
        """A check flakes at most once on a tree, since two failures rightly cost an attempt."""
        if verdict != "good":
            return "fail"
        if tree not in self.flaked_trees and self._check_chance.random() < self._flake_rate:
            self.flaked_trees.add(tree)
            return "flake"
        self.passed_trees.add(tree)
        return "pass"

    def _call_model(self):
        if self._model_chance.random() < self._outage_rate:
            self.outages += 1
            return f"{self._model_chance.choice([429, 500, 529])} 0"
        self.billed_tokens += CALL_TOKENS
        return f"200 {CALL_TOKENS}"


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        # The client may be killed at any moment.
        with suppress(ConnectionError):
            words = self.rfile.readline().decode().split()
            self.wfile.write(f"{self.server.answer(words)}\n".encode())
