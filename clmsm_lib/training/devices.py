"""Which device to compute on, and at what precision."""

import re

import torch

from clmsm_lib.config import Speed
from clmsm_lib.errors import InputError


def best_device() -> torch.device:
    """A GPU that torch has no kernels for is refused here, since torch only warns until the first kernel."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    major, minor = torch.cuda.get_device_capability()
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none under ROCm
    # Machine code (sm) runs on later GPUs of its own major version, and PTX (compute) on all later ones.
    oldest = [
        (int(first), int(last)) for kind, first, last in built if kind == "compute" or int(first) == major
    ]
    if built and not any(each <= (major, minor) for each in oldest):
        raise InputError(
            f"torch {torch.__version__} has no kernels for this {torch.cuda.get_device_name()}, of compute "
            f"capability {major}.{minor}. Install a build that has, such as CUDA 12.6's for a V100 (see "
            "docs/reproducing.md), or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."
        )
    return torch.device("cuda")


def training_device() -> torch.device:
    """`best_device`, but a GPU that torch sees and cannot use is an error, or hours would be lost."""
    if torch.cuda.device_count() and not torch.cuda.is_available():  # the count comes from the driver
        raise InputError(
            f"torch {torch.__version__} is built for CUDA {torch.version.cuda}, and cannot use this "
            "machine's GPU. CUDA 13 needs driver 580 or later. Update the driver, install a build for "
            "CUDA 12.6 (see docs/reproducing.md), or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."
        )
    return best_device()


def precision_of(speed: Speed) -> torch.dtype:
    """What a training pass computes in. The weights stay in fp32."""
    if speed.precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[speed.precision]
    if not torch.cuda.is_available():
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def process_and_count() -> tuple[int, int]:
    """This process's number among those that share the training, and how many they are."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
