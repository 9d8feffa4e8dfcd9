"""Failing a child process's system calls, whichever library makes them.

The child installs a seccomp filter under which the kernel asks the parent about each write, close
and rename: see seccomp_unotify(2). The filter applies to the child and its descendants only.
"""

import ctypes
import fcntl
import os
import platform
import select
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_SECCOMP = 317
# x86-64 call numbers: the kind of call, and which argument is its descriptor or destination path.
_CALLS = {
    1: ("write", 0), 18: ("write", 0), 20: ("write", 0), 77: ("write", 0), 3: ("close", 0),
    82: ("rename", 1), 264: ("rename", 3), 316: ("rename", 3),
}  # fmt: skip
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFY, _ALLOW = 0x7FC00000, 0x7FFF0000
IS_SUPPORTED = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def install_filter(channel):
    """Hand this process's calls to the `FaultInjector` at the other end of the socket."""
    instructions = [(0x20, 0, 0, 0)]
    instructions += [(0x15, len(_CALLS) - index, 0, call) for index, call in enumerate(_CALLS)]
    instructions += [(0x06, 0, 0, _ALLOW), (0x06, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    libc, no_new_privileges, set_filter, new_listener = ctypes.CDLL(None), 38, 1, 8
    libc.prctl(no_new_privileges, 1, 0, 0, 0)
    listener = libc.syscall(_SECCOMP, set_filter, new_listener, program)
    socket.send_fds(channel, [b"\n"], [listener] * (listener >= 0))


class FaultInjector:
    """Runs a Python module that calls `install_filter`, and fails one of its calls on request.

    Attributes:
        calls: The kind and file name of each call on a file in the directory since `set_fault`.
        is_active: Whether the kernel accepted the filter.
    """

    def __init__(self, module):
        self.set_fault(None)
        channel, child_channel = socket.socketpair()
        with channel, child_channel:
            command = [sys.executable, "-m", module, str(child_channel.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                pass_fds=[child_channel.fileno()],
            )  # fmt: skip
            child_channel.close()
            listeners = socket.recv_fds(channel, 1, 1)[1]
        self.is_active = bool(listeners)
        for listener in listeners:
            threading.Thread(
                target=self._handle_notifications, args=(listener,), daemon=True
            ).start()

    def set_fault(self, directory, index=-1, error_number=0, is_persistent=False):
        """Fail call number `index`; if `is_persistent`, every later write too."""
        self.calls, self._directory = [], directory
        self._fault = index, error_number, is_persistent

    def _handle_notifications(self, listener):
        poller = select.poll()
        poller.register(listener, select.POLLIN)
        while poller.poll()[0][1] & select.POLLIN:
            # The caller may be killed before it gets its answer.
            with suppress(OSError):
                request = bytearray(80)
                fcntl.ioctl(listener, _RECEIVE, request)
                identifier, pid, _, call, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
                kind, position = _CALLS[call]
                error = self._choose_error(kind, _get_path(pid, kind, arguments[position]))
                response = struct.pack("QqiI", identifier, 0, -error, 0 if error else _CONTINUE)
                fcntl.ioctl(listener, _SEND, response)
        os.close(listener)

    def _choose_error(self, kind, path):
        if not (self._directory and path.startswith(f"{self._directory}/")):
            return 0
        index, error_number, is_persistent = self._fault
        distance = len(self.calls) - index
        self.calls.append((kind, Path(path).name))
        is_failed = distance == 0 or (distance > 0 and is_persistent and kind == "write")
        return error_number * is_failed


def _get_path(pid, kind, argument):
    """Return the file that a call changes, or an empty string if it is open only for reading."""
    with suppress(OSError):
        if kind == "rename":
            with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
                return os.fsdecode(os.pread(memory.fileno(), 4096, argument).partition(b"\0")[0])
        link = Path(f"/proc/{pid}/fd/{argument}")
        if link.lstat().st_mode & 0o200:
            return str(link.readlink())
    return ""
