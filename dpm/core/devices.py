"""Choice of the device that runs a network."""

import ctypes.util
import re
import sys
from pathlib import Path

from dpm.core.errors import InputError


def resolve_device(name: str = "auto") -> str:
    """Turn ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps`` into a device that exists here."""
    name = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    # Importing torch takes seconds, which a CPU map never needs to spend.
    if name == "cpu" or (name == "auto" and not _has_nvidia_driver()):
        return "cpu"
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name == "mps":
        present = torch.backends.mps.is_available()
    else:
        present = int(name.partition(":")[2] or 0) < torch.cuda.device_count()
    if not present:
        raise InputError(f"PyTorch {torch.__version__} finds no {name} device. Use `device='cpu'`.")
    return name


def _has_nvidia_driver() -> bool:
    if sys.platform == "linux":
        return any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg"))
    return ctypes.util.find_library("nvcuda") is not None
