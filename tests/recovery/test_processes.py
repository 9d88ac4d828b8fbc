"""Pre-training in two processes on loopback, killed and resumed."""

import socket
import sys
import time
from contextlib import suppress

import psutil

import clmsm_lib
from clmsm_lib.config import Speed
from clmsm_lib.pretraining.processes import launch, take_part
from clmsm_lib.pretraining.train import Job
from clmsm_lib.storage import MANIFEST, RESUMABLE, digest_of_path
from tests.recovery.children import KILLED, start, status_of

UPDATES = 40
LOOPBACK = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def on_one_thread(job):
    import torch

    torch.set_num_threads(1)
    take_part(job)


def in_two_processes(job, **conditions):
    """With the variables that torchrun sets, but without the seconds that it takes to start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    ranks = [
        start(
            on_one_thread,
            job,
            variables={**LOOPBACK, **group, "RANK": rank, "LOCAL_RANK": rank},
            **conditions,
        )
        for rank in "01"
    ]
    return list(map(status_of, ranks))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_run_takes_its_processes_along_and_resumes_to_the_same_bits(smoke, tmp_path):
    encoder, tokens, triplets = (each.path for each in clmsm_lib.pretrain(run=smoke).weights.inputs)
    job = Job(
        variant="clmsm",
        encoder=encoder,
        tokens=tokens,
        triplets=triplets,
        out=tmp_path / "broken",
        settings=smoke.settings.pretraining.model_copy(update={"updates": UPDATES, "max_tokens": 32}),
        speed=Speed(processes=2, checkpoint_seconds=0),
    )
    run = start(launch, job, variables=LOOPBACK)
    while run.is_alive() and not (job.out / RESUMABLE / "clmsm-1.safetensors").exists():
        time.sleep(0.02)
    launched = psutil.Process(run.pid).children(recursive=True)
    run.kill()
    assert status_of(run) == KILLED and len(launched) >= 3
    while any(map(is_running, launched)):
        time.sleep(0.1)
    assert not (job.out / MANIFEST).exists()

    assert in_two_processes(job, die_at=("clmsm_lib.training.loop.Stepper.step", UPDATES)) == [0, 0]
    assert in_two_processes(job.model_copy(update={"out": tmp_path / "unbroken"})) == [0, 0]
    for name in ("model.safetensors", MANIFEST):
        assert digest_of_path(job.out / name) == digest_of_path(tmp_path / "unbroken" / name)
