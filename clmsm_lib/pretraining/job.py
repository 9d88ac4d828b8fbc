"""One pre-training run, described so that other processes can take part in it."""

import shlex
import subprocess
import sys
from pathlib import Path

from clmsm_lib.config.section import Section
from clmsm_lib.config.training import PretrainingSettings, Speed
from clmsm_lib.errors import InputError
from clmsm_lib.storage import write_text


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
        launcher = shlex.split(self.speed.launcher) or [
            sys.executable,
            "-m",
            "torch.distributed.run",
            *_LOOPBACK,
        ]
        command = [*launcher, f"--nproc-per-node={self.speed.processes}", "-m", "clmsm_lib.pretraining.train"]
        if status := subprocess.run([*command, str(file)], stdout=2, check=False).returncode:
            raise InputError(
                f"The pre-training processes ended with status {status}. Their messages are above."
            )
        file.unlink()


_LOOPBACK = ("--standalone", "--local-addr=127.0.0.1")
