"""Network namespaces, each with one link to the test's own namespace and to nothing else."""

import ctypes
import os
import subprocess

from support import agents

_CLONE_NEWNET = 0x4000_0000
_LIBC = ctypes.CDLL(None, use_errno=True)


def _check(status):
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Networks:
    """During the block, this thread and the processes that it starts leave the machine's network.

    A link that appeared there would make the browsers of other tests drop their requests.
    """

    def __init__(self, hosts):
        self._ip = agents.required("ip")
        self._prefix = f"cp{os.getpid() % 100_000}"
        # From the range that is set aside for tests of networks.
        self._subnets = {host: f"198.18.0.{8 * n}" for n, host in enumerate(hosts)}
        self.addresses = ",".join(["127.0.0.1", *map(self.gateway, hosts)])

    def __enter__(self):
        if os.geteuid():
            agents.lacks("network namespaces need root")
        self._machines_own = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        _check(_LIBC.unshare(_CLONE_NEWNET))
        self._run("link set lo up")
        for host in self._subnets:
            name = self._prefix + host
            self._run(f"netns add {name}")
            self._run(f"link add {name} type veth peer name inner netns {name}")
            self._run(f"addr add {self.gateway(host)}/30 dev {name}")
            self._run(f"link set {name} up")
            self._run(f"-n {name} addr add {self._address(host, 2)}/30 dev inner")
            self._run(f"-n {name} link set lo up")
            self.mend(host)
        return self

    def __exit__(self, *_):
        _check(_LIBC.setns(self._machines_own, _CLONE_NEWNET))
        os.close(self._machines_own)
        for host in self._subnets:
            self._run(f"netns delete {self._prefix}{host}")

    def gateway(self, host):
        return self._address(host, 1)

    def enter(self, host):
        return [self._ip, "netns", "exec", self._prefix + host]

    def cut(self, host):
        self._run(f"-n {self._prefix}{host} link set inner down")

    def mend(self, host):
        self._run(f"-n {self._prefix}{host} link set inner up")

    def _address(self, host, offset):
        network, _, first = self._subnets[host].rpartition(".")
        return f"{network}.{int(first) + offset}"

    def _run(self, words):
        subprocess.run([self._ip, *words.split()], check=True)
