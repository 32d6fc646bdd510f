"""hcom 0.7.31. It has no library, so each call is a process."""

import subprocess
import sys
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("hcom"))


class Side:
    listens_once = True

    def __init__(self):
        for name in ("writer", "reader"):
            subprocess.run([PROGRAM, "start", "--as", name], check=True, capture_output=True)

    def send(self, text):
        subprocess.run(self.send_command(text), check=True, capture_output=True)

    def send_command(self, text):
        return [PROGRAM, "send", "@reader", "--name", "writer", "--quiet", "--", text]

    def read_command(self):
        return self.listen_command(seconds=0)

    def listen_command(self, seconds=600):
        return [PROGRAM, "listen", "--timeout", str(seconds), "--name", "reader", "--json"]
