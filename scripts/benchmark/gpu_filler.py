"""Makes the first visible GPU look like a small one, by holding the rest of its memory."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def leave_free(megabytes: int) -> Iterator[None]:
    """Each job's own CUDA context has to fit in what is left, as it would on a real card."""
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            raise OSError(f"cannot leave {megabytes} MB of the GPU free: {name} gave {status}")

    context, memory = ctypes.c_void_p(), ctypes.c_uint64()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    size = max(free.value - (megabytes << 20), 0)
    call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(size))
    try:
        yield
    finally:
        call("cuMemFree_v2", memory)
