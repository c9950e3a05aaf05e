"""Makes a running process perform system calls, as code that had taken it over would.

The kernel checks such a call against the process's own uid, Landlock rules and seccomp filters.
"""

import errno
import os
import re
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from registers import (
    CONVENTION,
    Registers,
    number_of,
    ptrace,
    read_registers,
    set_current_call,
    write_registers,
)

SINGLESTEP, DETACH, SEIZE, INTERRUPT = 9, 17, 0x4206, 0x4207
AT_FDCWD = -100
SCRATCH_SIZE = 4096
# On an architecture that lacks one of these calls, libc makes this call in its place.
SUBSTITUTES = {
    "chmod": lambda path, mode: ("fchmodat", AT_FDCWD, path, mode),
    "link": lambda old, new: ("linkat", AT_FDCWD, old, AT_FDCWD, new),
}


class Tracee:
    def __init__(self, pid, memory, registers):
        self.pid, self.memory, self.registers = pid, memory, registers
        self.instruction = next(self._find_instructions())

    @cached_property
    def scratch(self):
        return self.call("mmap", 0, SCRATCH_SIZE, 3, 0x22, -1, 0)

    def _regions(self, mode):
        for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
            addresses, modes = line.split()[:2]
            start, end = (int(each, 16) for each in addresses.split("-"))
            if modes.startswith(mode):
                yield start, os.pread(self.memory, end - start, start)

    def _find_instructions(self):
        """Skips the one that the thread is about to repeat, where arm64 would change the call."""
        for start, code in self._regions("r-x"):
            for match in re.finditer(re.escape(CONVENTION.instruction), code):
                address = start + match.start()
                is_current = address == self.registers[CONVENTION.program_counter]
                if address % CONVENTION.alignment == 0 and not is_current:
                    yield address

    def holds(self, secret):
        """Says whether the bytes are anywhere in the process's writable memory."""
        return any(secret in data for _, data in self._regions("rw"))

    def _by_pointer(self, arguments):
        used = 0
        for value in arguments:
            if isinstance(value, int):
                yield value
                continue
            address = self.scratch + used
            used += os.pwrite(self.memory, os.fsencode(value) + b"\0", address)
            yield address

    def call(self, name, *arguments):
        """Returns the call's result, or a negative errno. Bytes and paths are passed by pointer."""
        if number_of(name) < 0:
            return self.call(*SUBSTITUTES[name](*arguments))
        registers = Registers(*self.registers)
        registers[CONVENTION.program_counter] = self.instruction
        registers[CONVENTION.number] = number_of(name)
        values = self._by_pointer(arguments)
        for position in CONVENTION.arguments:
            registers[position] = next(values, 0)

        write_registers(self.pid, registers)
        set_current_call(self.pid, -1)
        ptrace(SINGLESTEP, self.pid)
        assert os.WIFSTOPPED(os.waitpid(self.pid, 0)[1])
        after = read_registers(self.pid)
        assert after[CONVENTION.program_counter] == self.instruction + len(CONVENTION.instruction)
        return after[CONVENTION.result]

    def may(self, name, *arguments):
        """Says whether the call succeeds. It must not fail for any reason but a lack of rights."""
        result = self.call(name, *arguments)
        assert result >= 0 or -result in (errno.EPERM, errno.EACCES), (name, arguments, result)
        return result >= 0

    def may_open(self, path, flags=os.O_RDONLY):
        return self.may("openat", AT_FDCWD, path, flags, 0o600)


@contextmanager
def traced(pid):
    """Stops the process, and lets it go on where it was afterwards."""
    ptrace(SEIZE, pid)
    ptrace(INTERRUPT, pid)
    os.waitpid(pid, 0)
    registers = read_registers(pid)
    try:
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            yield Tracee(pid, memory.fileno(), registers)
    finally:
        write_registers(pid, registers)
        ptrace(DETACH, pid)
