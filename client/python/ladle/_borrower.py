"""Maps the batches that a server on this machine lends.

Each of the server's files is mapped once, and is in one of three states:

- Lent, for as long as any array on it lives. The server does not write to it.
- Idle, from when the last such array is gone. Its slot is returned with the next request.
- Private, if the process forked while it was lent. It then behaves as any other memory does across
  a fork, and in the end is unmapped rather than returned.
"""

import array
import collections
import ctypes
import functools
import mmap
import os
import secrets
import socket
import sys
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._errors import UnavailableError
from ladle._schema import Message

_RANDOM_BYTES = 16
_MAP_FAILED = ctypes.c_void_p(-1).value
_MREMAP_MAYMOVE_AND_FIXED = 3


@functools.cache
def _libc() -> Any:
    """The mmap module would keep a descriptor open for each mapping, and cannot move one."""
    libc = ctypes.CDLL(None, use_errno=True)
    address, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = [address, size, number, number, number, ctypes.c_long]
    libc.mremap.argtypes = [address, size, size, number, address]
    libc.munmap.argtypes = [address, size]
    libc.mmap.restype = libc.mremap.restype = address
    return libc


def _unmap(views: list[int], size: int) -> None:
    for address in views:
        _libc().munmap(address, size)


class _Mapping:
    """One file, mapped twice: as it is shared, and as a private view that waits for a fork."""

    def __init__(self, descriptor: int) -> None:
        self._size = size = os.fstat(descriptor).st_size
        self._views: list[int] = []
        finalizer = weakref.finalize(self, _unmap, self._views, size)
        finalizer.atexit = False  # type: ignore[misc]  # Exit handlers may still read an array.
        for kind in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
            view = _libc().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, kind, descriptor, 0)
            if view == _MAP_FAILED:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            self._views.append(view)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = (self._views[0], False)
        return {"version": 3, "typestr": "|u1", "shape": (self._size,), "data": data}

    def make_private(self) -> None:
        shared, private = self._views
        size = self._size
        if _libc().mremap(private, size, size, _MREMAP_MAYMOVE_AND_FIXED, shared) != _MAP_FAILED:
            self._views.pop()


# The lent mappings of the whole process, by id. Whoever takes one out decides its next state.
_lent: dict[int, _Mapping] = {}
_borrowers: "weakref.WeakSet[Borrower]" = weakref.WeakSet()


def _before_fork() -> None:
    for key in list(_lent):
        if (mapping := _lent.pop(key, None)) is not None:
            mapping.make_private()


def _in_child() -> None:
    for borrower in list(_borrowers):
        borrower.close()


if sys.platform == "linux":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


class Borrower:
    """Borrows for one stream. One thread borrows and closes, and any may drop what it gave."""

    def __init__(self, most_held: int) -> None:
        self._most_held = most_held
        #: For the stream's first request.
        self.offer: Message = _schema.SharedMemoryOffer(
            socket=secrets.token_hex(_RANDOM_BYTES),
            secret=secrets.token_bytes(_RANDOM_BYTES),
            user=os.geteuid(),
        )
        #: Whether a loan could not be mapped.
        self.has_failed = False
        self._idle: dict[int, _Mapping] = {}
        self._held: set[int] = set()
        self._returned: collections.deque[int] = collections.deque()
        self._server: socket.socket | None = None
        self._is_closed = False
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            self._listener.setblocking(False)
            self._listener.bind(f"\0ladle-batches-{self.offer.socket}")
            self._listener.listen()
        except OSError:
            self._listener.close()
            raise
        _borrowers.add(self)

    @classmethod
    def listen(cls, most_held: int) -> "Borrower | None":
        """None where memory cannot be shared. `most_held` is how many batches may be kept."""
        try:
            return cls(most_held) if sys.platform == "linux" else None
        except OSError:
            return None

    @property
    def may_keep(self) -> bool:
        """False if so many batches are held that the latest should be copied and let go."""
        return len(self._held) <= self._most_held

    def borrow(self, loan: Message) -> NDArray[np.uint8]:
        """The loan's whole file. The loan ends once this array and all its views are gone."""
        mapping = self._idle.pop(loan.slot, None)
        try:
            if loan.is_new or mapping is None:
                mapping = self._map_next()
        except OSError as error:
            self.has_failed = True
            raise UnavailableError(f"cannot map the server's memory: {error}") from None
        # Its base is no array, so this is the one that all later views name as theirs.
        lease = np.asarray(mapping)
        _lent[id(mapping)] = mapping
        self._held.add(id(mapping))
        finalizer = weakref.finalize(lease, _end_loan, weakref.ref(self), loan.slot, mapping)
        finalizer.atexit = False  # type: ignore[misc]
        return lease

    def take_returned(self) -> list[int]:
        """The slots whose loans have ended since the last call. For one thread at a time."""
        return [self._returned.popleft() for _ in range(len(self._returned))]

    def close(self) -> None:
        """Lent batches stay as they are."""
        self._is_closed = True
        self._idle.clear()
        self._listener.close()
        if self._server is not None:
            self._server.close()

    def _accept(self) -> socket.socket:
        """Finds the server among the callers. It has connected before its first loan."""
        while self._server is None:
            caller, _ = self._listener.accept()
            try:
                caller.setblocking(False)
                if secrets.compare_digest(caller.recv(_RANDOM_BYTES), self.offer.secret):
                    self._server = caller
            except OSError:
                pass
            if self._server is None:
                caller.close()
        return self._server

    def _map_next(self) -> _Mapping:
        descriptors = array.array("i")
        room = socket.CMSG_LEN(descriptors.itemsize)
        for _, _, data in self._accept().recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)[1]:
            descriptors.frombytes(data)
        if not descriptors:
            raise OSError("no descriptor came")
        try:
            return _Mapping(descriptors[0])
        finally:
            os.close(descriptors[0])


def _end_loan(owner: "weakref.ref[Borrower]", slot: int, mapping: _Mapping) -> None:
    """Runs wherever an array is freed, in the garbage collector too, so it takes no lock."""
    is_shared = _lent.pop(id(mapping), None) is not None
    if (borrower := owner()) is None:
        return
    borrower._held.discard(id(mapping))
    if is_shared and not borrower._is_closed:
        borrower._idle[slot] = mapping
        borrower._returned.append(slot)
