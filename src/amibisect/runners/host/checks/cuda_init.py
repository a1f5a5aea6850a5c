"""Passes if CUDA starts and sees a GPU. nvidia-smi can succeed while this fails."""

from .libcuda import Cuda
from .verdict import conclude


def check() -> str:
    return f"CUDA started with {Cuda().start()} GPU(s)"


if __name__ == "__main__":
    conclude(check)
