"""A script for an agent's command hook, which hands the hook's input to `Backend.hook`.

It runs at every tool call, so it imports nothing of crewpost's. Any failure is a failing exit.
"""

import http.client
import json
import os
import shlex
import sys
from urllib.parse import urlsplit


def command(url: str, event: str) -> str:
    """The shell command for a hook. It needs the member's token in CREWPOST_TOKEN."""
    return shlex.join([sys.executable, "-I", "-S", __file__, url, event])


def main(url: str, event: str) -> None:
    call = {"name": "hook", "arguments": {"event": event, "input": json.load(sys.stdin.buffer)}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    headers = {
        "Authorization": f"Bearer {os.environ['CREWPOST_TOKEN']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("POST", address.path, json.dumps(request).encode(), headers)
    result = json.load(connection.getresponse())["result"]
    print(json.dumps(json.loads(result["content"][0]["text"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
