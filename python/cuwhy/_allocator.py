"""Buffers from the caching allocator of libcuwhy. Each is freed with its last reference."""

import ctypes
import weakref
from dataclasses import dataclass
from typing import Any

from . import _native


def _free_with(owner: object, address: int) -> None:
    # At exit, other handlers may still use the buffer.
    weakref.finalize(owner, _native.free_memory, address).atexit = False


def allocate_pinned(nbytes: int) -> memoryview:
    """Pinned host memory with undefined content, for `numpy.frombuffer` or `torch.frombuffer`."""
    address = _native.allocate_memory(nbytes, True)
    owner = (ctypes.c_ubyte * nbytes).from_address(address)
    _free_with(owner, address)
    return memoryview(owner).cast("B")


@dataclass(frozen=True, eq=False)
class DeviceBuffer:
    """GPU memory as an array of bytes, for `torch.as_tensor` or `cupy.asarray`."""

    address: int
    nbytes: int

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address, False)
        return {"shape": (self.nbytes,), "typestr": "|u1", "data": data, "version": 2}

    def __reduce__(self) -> str:
        raise TypeError("a DeviceBuffer cannot be copied or pickled: it owns its GPU memory")


def allocate_device(nbytes: int) -> DeviceBuffer:
    """Memory with undefined content on the current GPU."""
    buffer = DeviceBuffer(_native.allocate_memory(nbytes, False), nbytes)
    _free_with(buffer, buffer.address)
    return buffer


def empty_cache() -> None:
    """Returns the memory of all freed buffers to the driver."""
    _native.empty_cache()
