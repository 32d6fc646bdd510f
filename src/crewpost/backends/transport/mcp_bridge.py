"""A script that relays MCP from standard input to the run's endpoint, which keeps no session."""

import os
import sys
import urllib.error
import urllib.request


def main(url: str) -> None:
    headers = {
        "Authorization": f"Bearer {os.environ['CREWPOST_TOKEN']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for line in filter(bytes.strip, sys.stdin.buffer):
        try:
            response = opener.open(urllib.request.Request(url, line, headers))
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            if body := response.read().strip():
                sys.stdout.buffer.write(body + b"\n")
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
