"""Which device to compute on, and at what precision."""

import re
from pathlib import Path

import torch
from torch import nn

from clmsm_lib.config import Speed
from clmsm_lib.errors import InputError
from clmsm_lib.storage import PRECISIONS

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_WIDE = 512  # on a CPU, bf16 speeds up DistilRoBERTa's matrices, and slows down BERT-tiny's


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


def cpu_has_bf16() -> bool:
    """Whether it has instructions for that. Without them, bf16 is far slower than fp32."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def precision_of(speed: Speed, model: nn.Module) -> str:
    """What the model's passes compute in. Its weights stay in fp32."""
    if speed.precision != "auto":
        return speed.precision
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    matrices = (weight for weight in model.parameters() if weight.requires_grad and weight.ndim == 2)
    is_wide = any(min(weight.shape) >= _WIDE for weight in matrices)
    return "bf16" if is_wide and cpu_has_bf16() else "fp32"


def name_of_precision(dtype: torch.dtype) -> str:
    return next(name for name, own in _DTYPES.items() if own == dtype)


def mixed_precision(speed: Speed, model: nn.Module) -> torch.autocast:
    """A context, or a decorator, for the passes of a model that is on its device."""
    precision, device = precision_of(speed, model), next(model.parameters()).device.type
    if (device, precision) == ("cpu", "bf16"):  # where the fused kernel is slower than plain products
        for part in model.modules():
            if switch := getattr(part, "set_attn_implementation", None):
                switch("eager")
    return torch.autocast(device, _DTYPES[precision], enabled=precision != "fp32")


def note_precision(folder: Path, precision: str) -> None:
    """For the record of the stage that is being built in `folder`."""
    (folder / PRECISIONS).parent.mkdir(parents=True, exist_ok=True)
    with (folder / PRECISIONS).open("a", encoding="utf-8") as file:
        print(precision, file=file)


def process_and_count() -> tuple[int, int]:
    """This process's number among those that share the training, and how many they are."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
