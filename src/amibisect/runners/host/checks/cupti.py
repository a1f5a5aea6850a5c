"""Passes if a profiler can subscribe to CUPTI and sees a kernel launch. Skips without CUPTI."""

from __future__ import annotations

import ctypes
import glob
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_void_p
from typing import Any

from .cuda_kernel import launch_on
from .libcuda import Cuda, bind
from .verdict import Failed, Skipped, conclude, say

Callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint32, c_void_p)
DRIVER_API_DOMAIN = 1

# Each returns a CUptiResult.
SIGNATURES: dict[str, list[Any]] = {
    "cuptiGetResultString": [c_int, POINTER(c_char_p)],
    "cuptiSubscribe": [POINTER(c_void_p), Callback, c_void_p],
    "cuptiEnableDomain": [c_uint32, c_void_p, c_int],
    "cuptiUnsubscribe": [c_void_p],
}

_SYSTEM_FOLDERS = (
    "/usr/local/cuda/extras/CUPTI/lib64",
    "/usr/local/cuda/lib*",
    "/usr/local/cuda-*/extras/CUPTI/lib64",
    "/usr/lib64",
    "/usr/lib/*-linux-gnu",
)


def _find_library() -> str:
    root = glob.escape(os.environ.get("AMIBISECT_ROOT", ""))
    folders = [
        *(glob.escape(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each),
        *(f"{glob.escape(each)}/nvidia/*/lib" for each in sys.path),  # PyTorch's wheels bring one
        *(root + each for each in _SYSTEM_FOLDERS),
    ]
    for folder in folders:
        for path in sorted(glob.glob(f"{folder}/libcupti.so*")):
            return path
    raise Skipped("there is no CUPTI library on this host")


def _call(cupti: ctypes.CDLL, name: str, *arguments: object) -> None:
    code = getattr(cupti, name)(*arguments)
    if code:
        symbol = c_char_p()
        cupti.cuptiGetResultString(code, byref(symbol))
        raise Failed(f"{name} failed with error {(symbol.value or b'?').decode()} ({code})")


def check() -> str:
    path = _find_library()
    cuda = Cuda()
    cuda.start()
    try:
        cupti = bind(path, SIGNATURES)
    except (OSError, AttributeError) as error:
        raise Skipped(f"CUPTI cannot be loaded: {error}") from error
    say(f"Loaded {path}")

    calls: list[object] = []
    subscriber, callback = c_void_p(), Callback(lambda *call: calls.append(call))
    _call(cupti, "cuptiSubscribe", byref(subscriber), callback, None)
    try:
        _call(cupti, "cuptiEnableDomain", 1, subscriber, DRIVER_API_DOMAIN)
        launch_on(cuda, 0)
    finally:
        cupti.cuptiUnsubscribe(subscriber)  # or CUPTI would call Python while it exits
    if not calls:
        raise Failed("CUPTI reported none of the calls that launched a kernel")
    return f"CUPTI reported {len(calls)} driver events"


if __name__ == "__main__":
    conclude(check)
