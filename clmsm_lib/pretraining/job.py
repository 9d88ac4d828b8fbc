"""One pre-training run, described so that other processes can take part in it."""

import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

from clmsm_lib.config import PretrainingSettings, Section, Speed
from clmsm_lib.errors import InputError
from clmsm_lib.storage import write_text

_TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


class Job(Section):
    """`variant` is a key of `VARIANTS`. For `untouched`, only a missing MLM head is trained."""

    variant: str
    encoder: Path
    tokens: Path
    triplets: Path
    out: Path
    settings: PretrainingSettings
    speed: Speed

    def run(self) -> None:
        """Train in this process, or in as many as `speed` asks for."""
        if self.speed.processes == 1 and not self.speed.launcher:
            from clmsm_lib.pretraining.train import pretrain

            pretrain(self)
            return
        file = self.out / "job.json"
        write_text(file, self.model_dump_json())
        launcher = shlex.split(self.speed.launcher) or _TORCHRUN
        command = [*launcher, f"--nproc-per-node={self.speed.processes}", "-m", __name__, str(file)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as launched:
            status = launched.wait()
        if status:
            raise InputError(
                f"The pre-training processes ended with status {status}. Their messages are above."
            )
        file.unlink()


def _end_with_the_run() -> None:
    """Standard input closes when the run dies. Going on would mean writing into the next run's folder."""
    while os.read(0, 1024):
        pass
    os._exit(1)


def _take_part(file: Path) -> None:
    """What each launched process does."""
    job = Job.model_validate_json(file.read_text(encoding="utf-8"))
    if not job.speed.launcher:  # another launcher need not pass standard input on, and ends its own processes
        threading.Thread(target=_end_with_the_run, daemon=True).start()
    from accelerate import PartialState

    from clmsm_lib.pretraining.train import pretrain

    try:
        pretrain(job)
    except InputError as error:
        sys.exit(f"clmsm: {error}")
    PartialState().destroy_process_group()


if __name__ == "__main__":
    _take_part(Path(sys.argv[1]))
