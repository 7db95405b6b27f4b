"""Timers for GPU work that do not mislead, fast copies and allocations: the binding of libcuwhy.

Each `stream` is a PyTorch or CuPy stream, or a handle. The default is the current stream.
"""

import inspect
import json
import sys
from collections.abc import Callable
from contextlib import ContextDecorator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar

from . import _native
from ._allocator import DeviceBuffer, allocate_device, allocate_pinned, empty_cache
from ._native import Error
from ._record import Recording, record
from ._streams import get_stream_handle

__all__ = [
    "DeviceBuffer",
    "Error",
    "Measurement",
    "Recording",
    "Region",
    "Times",
    "allocate_device",
    "allocate_pinned",
    "copy",
    "empty_cache",
    "record",
    "regions",
    "report",
    "timeit",
    "timer",
]
__version__ = _native.version

_Function = TypeVar("_Function", bound=Callable[..., Any])


_SUSPENDABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(eq=False)
class _Scope:
    """A region that may stay open across an `await` or a `yield`, or one inside such a region."""

    handle: bytes
    parent: "_Scope | None"
    frame: FrameType | None  # of its `with` statement; None once it is closed


_latest_scope: ContextVar[_Scope | None] = ContextVar("cuwhy_scope", default=None)


def _find_open_scope() -> _Scope | None:
    scope = _latest_scope.get()
    while scope and not scope.frame:
        scope = scope.parent
    return scope


class timer(ContextDecorator):
    """A named region, as a `with` block or a decorator. It never waits for the GPU."""

    def __init__(self, name: str, stream: object = None) -> None:
        if not isinstance(name, str):
            raise TypeError('a timer needs a name, as in cuwhy.timer("step")')
        self._name = name
        self._stream = stream
        self._scopes: list[_Scope] = []

    def __call__(self, function: _Function) -> _Function:
        lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
        if any(test(function) for test in lazy):
            raise TypeError(
                "a generator or coroutine returns before it runs: time its steps instead"
            )
        return super().__call__(function)

    def __enter__(self) -> None:
        frame, stream = sys._getframe(1), get_stream_handle(self._stream)
        parent = _latest_scope.get() and _find_open_scope()
        if parent or frame.f_code.co_flags & _SUSPENDABLE:
            opened = _native.region_open(self._name, stream, parent.handle if parent else b"")
            self._scopes.append(scope := _Scope(opened, parent, frame))
            _latest_scope.set(scope)
        else:
            _native.region_begin(self._name, stream)

    def _pop_scope(self, frame: FrameType) -> _Scope | None:
        """Finds the scope to end among those of tasks and generators that share this timer."""
        scope = (
            next((s for s in self._scopes[::-1] if s.frame is frame), None) or _find_open_scope()
        )
        if not scope or scope not in self._scopes:
            return None
        self._scopes.remove(scope)
        scope.frame = None
        return scope

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if self._scopes and (scope := self._pop_scope(sys._getframe(1))):
                _native.region_close(scope.handle)
            else:
                _native.region_end()
        except Error:
            # The block's own exception takes precedence.
            if error is None:
                raise


@dataclass(frozen=True)
class Times:
    count: int
    total_ns: float | None
    least_ns: float | None
    median_ns: float | None
    p99_ns: float | None
    most_ns: float | None


@dataclass(frozen=True)
class Region:
    name: str
    depth: int
    host: Times
    gpu: Times
    wait: Times
    pending: int
    untimed: int
    failed: int


def regions(*, wait: bool = True, reset: bool = False) -> list[Region]:
    """The statistics of all regions that have ended, each after its parent."""
    result = json.loads(_native.print_regions(True, wait, reset))["regions"]
    return [Region(**r | {key: Times(**r[key]) for key in ("host", "gpu", "wait")}) for r in result]


def report(*, as_json: bool = False, wait: bool = True, reset: bool = False) -> str:
    """The same, as a table or as JSON."""
    return _native.print_regions(as_json, wait, reset).rstrip()


@dataclass(frozen=True)
class Measurement:
    median_ns: float
    low_ns: float
    high_ns: float
    p99_ns: float
    host_ns: float
    first_ns: float
    overhead_ns: float
    gb_per_s: float | None
    limit_gb_per_s: float | None
    clock_mhz: float | None
    samples: int
    precise: bool
    gated: bool
    throttled: bool
    impossible: bool
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def timeit(
    function: Callable[[], object],
    *,
    stream: object = None,
    precision: float = 0.01,
    most_s: float = 1,
    warm: bool = False,
    memory_bytes: float = 0,
    link_bytes: float = 0,
) -> Measurement:
    """Calls `function` until the GPU time of its work on the stream is known to `precision`."""
    as_json, text = _native.measure(
        function, get_stream_handle(stream), precision, most_s, warm, memory_bytes, link_bytes
    )
    result = json.loads(as_json)
    del result["schema"]
    return Measurement(**result, text=text.rstrip())


def copy(dst: object, src: object, *, stream: object = None) -> None:
    """Copies between DLPack arrays of one shape and type. It is complete on return."""
    try:
        _native.copy(dst, src, stream, get_stream_handle)
    except BufferError as error:
        raise ValueError(str(error)) from error
