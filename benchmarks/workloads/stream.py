"""The observer on a long stream."""

import json
import subprocess
import sys
import time
from pathlib import Path

from workloads import PROGRAM


def observe(side, megabytes):
    """Whole process. One tool call in ten is a team's; the others read 100 B to 20 KB of code."""
    code = Path(json.__file__).with_name("decoder.py").read_text() * 2
    with open("stream", "w") as stream:
        number = 0
        while stream.tell() < megabytes * 1e6:
            number += 1
            text = code[: 100 * 2 ** (number % 9)][:20_000]
            tool, given, result = "Read", {"file_path": "a.py"}, {"file": {"content": text}}
            if number == 1:
                tool, given, result = "TeamCreate", {"team_name": "crew"}, {}
            elif number % 10 == 0:
                tool, given, text = "SendMessage", {"to": "ada", "message": "Go on."}, "Sent."
                result = {"success": True}
            use = {"type": "tool_use", "id": f"call-{number}", "name": tool, "input": given}
            answer = {"type": "tool_result", "tool_use_id": use["id"], "content": text}
            usage = {"input_tokens": number, "output_tokens": 9, "cache_read_input_tokens": 0}
            for kind, block, more in (
                ("assistant", use, {}),
                ("user", answer, {"tool_use_result": result}),
            ):
                message = {"role": kind, "content": [block], "usage": usage}
                print(
                    json.dumps({"type": kind, "message": message, "session_id": "s", **more}),
                    file=stream,
                )
    loads = "import json\nfor line in open('stream', 'rb'): json.loads(line)"
    command = (
        [*PROGRAM, "observe", "stream", "--json"]
        if side == "crewpost"
        else [sys.executable, "-c", loads]
    )
    began = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    assert printed.count(b"\n") == (side == "crewpost") * (1 + number // 10)
    return [(time.perf_counter() - began) * 1e3]
