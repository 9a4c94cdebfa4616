"""Device selection, mixed precision, and the tuning of the process for CPU training."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from voxrepro.nn.core.thread_contention import start_contention_monitor
from voxrepro.utils.errors import UserError

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DYNAMIC_SHAPE_DEVICE_TYPES = ("cpu",)
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# The mallopt parameters, from glibc's malloc.h
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_BYTES_PER_BATCH = 8 * 2**30
# cuDNN's is left out: it builds a plan for each new shape, which takes up to a second.
_ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def select_device() -> torch.device:
    """Return the GPU, or else the CPU. A GPU that torch cannot use is an error: a CPU fallback would take weeks."""
    if not torch.cuda.device_count():  # it queries the driver's NVML, and so counts unusable GPUs too
        return torch.device("cpu")
    remedy = "Install a build of torch for it (https://pytorch.org), or use the CPU with CUDA_VISIBLE_DEVICES=''."
    if not torch.cuda.is_available():
        raise UserError(f"This GPU's driver cannot run torch's CUDA {torch.version.cuda}. Update it. Or: {remedy}")
    major, minor = torch.cuda.get_device_capability()
    architectures = [int(digits) for name in torch.cuda.get_arch_list() for digits in re.findall(r"sm_(\d+)", name)]
    if 10 * major + minor < min(architectures, default=0):
        raise UserError(f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}. {remedy}")
    return torch.device("cuda")


def uses_static_shapes(device: torch.device) -> bool:
    """Return whether the shapes and operators on `device` must follow from the input shapes alone.

    CUDA graphs and the ONNX export need that, and so never read a length on the host. A CPU does, to skip the padding.
    """
    return device.type not in DYNAMIC_SHAPE_DEVICE_TYPES or torch.compiler.is_exporting()


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy to a GPU is asynchronous, which requires pinned memory."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def get_memory_bytes(device: torch.device) -> int:
    return int(torch.cuda.get_device_properties(device).total_memory)


def get_batch_scale(device: torch.device) -> float:
    """Return the factor for the batches of validation and decoding: 1 on a CPU, and 1 for each 8 GiB of a GPU."""
    return max(get_memory_bytes(device) / _BYTES_PER_BATCH, 1) if device.type == "cuda" else 1


def resolve_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    """Resolve `auto` to 16 bits only where the hardware has them: emulation is slower than fp32."""
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


@contextmanager
def enable_autocast(device: torch.device, dtype: torch.dtype) -> Iterator[None]:
    is_mixed = dtype != torch.float32
    with torch.autocast(device.type, dtype if is_mixed else None, enabled=is_mixed), sdpa_kernel(_ATTENTION_BACKENDS):
        yield


def get_autocast_dtype(device: torch.device) -> torch.dtype:
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Keep cuDNN from rounding fp32 to TF32, which it does by default."""
    cudnn: Any = torch.backends.cudnn
    conv_precision = cudnn.conv.fp32_precision
    rnn_precision = cudnn.rnn.fp32_precision
    cudnn.conv.fp32_precision = "ieee"
    cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision = conv_precision
        cudnn.rnn.fp32_precision = rnn_precision


@contextmanager
def report_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(f"The GPU is out of memory. {remedy}.") from None


def describe_hardware(device: torch.device, dtype: torch.dtype, process_count: int = 1) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    description = f"{name}, {str(dtype).removeprefix('torch.')}"
    return f"{description}, {process_count} processes" if process_count > 1 else description


def tune_process() -> None:
    """Make the process reuse compiled CPU kernels and freed memory, and yield its CPUs under contention.

    The settings are global, so only stages and commands call it.
    """
    start_contention_monitor()
    # oneDNN compiles a kernel for each shape, and an epoch has more shapes than the 1,024 that it caches.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")
    # glibc unmaps each large tensor, so the next allocation takes a page fault for every page.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
