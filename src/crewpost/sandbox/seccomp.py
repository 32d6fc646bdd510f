"""A filter for the system calls that reach past the sandbox's namespaces.

The kernel's keyrings hold logins, and TIOCSTI types into the terminal of a user who has attached.
"""

import errno
import struct
from typing import NamedTuple


class _Abi(NamedTuple):
    """The numbers by which one kind of program calls the kernel."""

    audit_id: int
    ioctl: int
    keyring_calls: tuple[int, ...]


_ABIS = {
    "x86_64": (_Abi(0xC000003E, 16, (248, 249, 250)), _Abi(0x40000003, 54, (286, 287, 288))),
    "aarch64": (_Abi(0xC00000B7, 29, (217, 218, 219)), _Abi(0x40000028, 54, (309, 310, 311))),
}
MACHINES = tuple(_ABIS)

_TERMINAL_INPUT = (0x5412, 0x541C)  # These are TIOCSTI and TIOCLINUX.
_FIRST_X32_CALL = 0x40000000

# The offsets in `struct seccomp_data`, and the instructions and verdicts of classic BPF.
_CALL, _ARCHITECTURE, _SECOND_ARGUMENT = 0, 4, 24
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def program(machine: str) -> bytes:
    """The filter in the form that `bwrap --seccomp` reads."""
    instructions = [_instruction(_LOAD, _ARCHITECTURE)]
    for abi in _ABIS[machine]:
        rules = _rules(abi)
        instructions += [_instruction(_JUMP_IF_EQUAL, abi.audit_id, else_skip=len(rules)), *rules]
    return b"".join([*instructions, _instruction(_RETURN, _REFUSE)])


def _rules(abi: _Abi) -> list[bytes]:
    rules = [_instruction(_LOAD, _CALL), *_refuse_if(_JUMP_IF_AT_LEAST, _FIRST_X32_CALL)]
    for call in abi.keyring_calls:
        rules += _refuse_if(_JUMP_IF_EQUAL, call)
    for_ioctl = [_instruction(_LOAD, _SECOND_ARGUMENT)]
    for request in _TERMINAL_INPUT:
        for_ioctl += _refuse_if(_JUMP_IF_EQUAL, request)
    rules += [_instruction(_JUMP_IF_EQUAL, abi.ioctl, else_skip=len(for_ioctl)), *for_ioctl]
    return [*rules, _instruction(_RETURN, _ALLOW)]


def _refuse_if(comparison: int, value: int) -> list[bytes]:
    return [_instruction(comparison, value, else_skip=1), _instruction(_RETURN, _REFUSE)]


def _instruction(code: int, value: int, else_skip: int = 0) -> bytes:
    return struct.pack("=HBBI", code, 0, else_skip, value)
