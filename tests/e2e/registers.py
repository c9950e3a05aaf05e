"""Reads and sets the registers with which a traced thread makes a system call."""

import ctypes
import os
from dataclasses import dataclass

from host import CPU

GETREGSET, SETREGSET = 0x4204, 0x4205
NT_PRSTATUS, NT_ARM_SYSTEM_CALL = 1, 0x404
X86_ORIG_RAX = 15


@dataclass(frozen=True)
class Convention:
    """The numbers are positions in the architecture's struct user_regs_struct."""

    register_count: int
    instruction: bytes
    alignment: int
    program_counter: int
    number: int
    arguments: tuple[int, ...]
    result: int


CONVENTION = {
    "x86_64": Convention(27, b"\x0f\x05", 1, 16, 10, (14, 13, 12, 7, 9, 8), 10),
    "aarch64": Convention(34, b"\x01\x00\x00\xd4", 4, 32, 8, (0, 1, 2, 3, 4, 5), 0),
}[CPU]
Registers = ctypes.c_int64 * CONVENTION.register_count

libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request, pid, address=0, data=0):
    arguments = map(ctypes.c_long, (request, pid, address, data))
    assert libc.ptrace(*arguments) == 0, os.strerror(ctypes.get_errno())


def number_of(call):
    """Returns a negative number for a call that this architecture lacks."""
    return ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(call.encode())


def _transfer(request, pid, register_set, values):
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    ptrace(request, pid, register_set, ctypes.addressof(vector))


def read_registers(pid):
    registers = Registers()
    _transfer(GETREGSET, pid, NT_PRSTATUS, registers)
    return registers


def write_registers(pid, registers):
    _transfer(SETREGSET, pid, NT_PRSTATUS, registers)


def set_current_call(pid, number):
    """Replaces the call that the thread has entered. With -1, the kernel will not restart it."""
    if CPU == "aarch64":
        _transfer(SETREGSET, pid, NT_ARM_SYSTEM_CALL, ctypes.c_int(number))
        return
    registers = read_registers(pid)
    registers[X86_ORIG_RAX] = number
    write_registers(pid, registers)
