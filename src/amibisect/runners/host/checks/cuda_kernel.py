"""Passes if a kernel runs on every GPU and stores the right value."""

import ctypes
from ctypes import addressof, byref, c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path

from .libcuda import Cuda
from .verdict import Failed, conclude, say

_BASE_VALUE = 0x5EED0000


def launch_on(cuda: Cuda, index: int) -> str:
    """Run the kernel on one GPU, and return the GPU's name."""
    device, name = c_int(), ctypes.create_string_buffer(256)
    context, module, kernel = c_void_p(), c_void_p(), c_void_p()
    cuda.call("cuDeviceGet", byref(device), index)
    cuda.call("cuDeviceGetName", name, len(name), device)
    cuda.call("cuDevicePrimaryCtxRetain", byref(context), device)
    cuda.call("cuCtxSetCurrent", context)
    ptx = Path(__file__).with_name("store_value.ptx").read_bytes()
    cuda.call("cuModuleLoadData", byref(module), ctypes.create_string_buffer(ptx))
    cuda.call("cuModuleGetFunction", byref(kernel), module, b"store_value")

    destination, argument, stored = c_uint64(), c_uint32(_BASE_VALUE + index), c_uint32()
    cuda.call("cuMemAlloc_v2", byref(destination), ctypes.sizeof(stored))
    parameters = (c_void_p * 2)(addressof(destination), addressof(argument))
    cuda.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    cuda.call("cuCtxSynchronize")
    cuda.call("cuMemcpyDtoH_v2", byref(stored), destination, ctypes.sizeof(stored))
    if stored.value != argument.value + 1:
        raise Failed(f"the kernel stored {stored.value:#x} instead of {argument.value + 1:#x}")
    return name.value.decode(errors="replace")


def check() -> str:
    cuda = Cuda()
    count = cuda.start()
    for index in range(count):
        try:
            say(f"GPU {index} ({launch_on(cuda, index)}) ran the kernel")
        except Failed as failure:
            raise Failed(f"GPU {index}: {failure}") from failure
    return f"the kernel ran on {count} GPU(s)"


if __name__ == "__main__":
    conclude(check)
