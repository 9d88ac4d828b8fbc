"""Pre-training in this process, or in one for each GPU under torchrun."""

import inspect
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import torch
from pydantic import ValidationError

from clmsm_lib.errors import InputError
from clmsm_lib.pretraining.train import Job, pretrain
from clmsm_lib.storage import write_text
from clmsm_lib.training.memory import keep_freed_memory

_TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
_NOT_IMPORTABLE = "With several processes, each rule must be a plain function in a module on PYTHONPATH."


def launch(job: Job) -> None:
    """Train in as many processes as `job.speed` asks for."""
    if job.speed.processes == 1 and not job.speed.launcher:
        pretrain(job)
        return
    if not all(rule is None or inspect.isfunction(rule) for rule in (job.loss, job.masking, job.arrange)):
        raise InputError(_NOT_IMPORTABLE)
    file = job.out / "job.json"
    write_text(file, job.model_dump_json())
    launcher = shlex.split(job.speed.launcher) or _TORCHRUN
    command = [*launcher, f"--nproc-per-node={job.speed.processes}", "-m", __name__, str(file)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as launched:
        status = launched.wait()
    if status:
        raise InputError(f"The pre-training processes ended with status {status}. Their messages are above.")
    file.unlink()


def take_part(job: Job) -> None:
    """Train as one of the processes that the launcher's environment variables describe."""
    keep_freed_memory()
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    pretrain(job)
    torch.distributed.destroy_process_group()


def _end_with_the_run() -> None:
    """Standard input closes when the run dies. Going on would mean writing into the next run's folder."""
    while os.read(0, 1024):
        pass
    os._exit(1)


def _main(file: Path) -> None:
    try:
        job = Job.model_validate_json(file.read_text(encoding="utf-8"))
    except ValidationError:
        sys.exit(f"clmsm: {_NOT_IMPORTABLE}")
    if not job.speed.launcher:  # another launcher need not pass standard input on, and ends its own processes
        threading.Thread(target=_end_with_the_run, daemon=True).start()
    try:
        take_part(job)
    except InputError as error:
        sys.exit(f"clmsm: {error}")


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
