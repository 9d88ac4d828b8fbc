"""Real processes to kill and to starve of disk. They fork from one server, so that torch is imported once."""

import gc
import multiprocessing
import os
import pkgutil
import resource
import signal
import sys
from itertools import count
from pathlib import Path

KILLED = -signal.SIGKILL
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "clmsm_lib.cli",
        "clmsm_lib.interface",
        "clmsm_lib.pretraining.processes",
        "pytest",
        "torch._dynamo",
        "torch.utils.tensorboard",
        "transformers.models.bert.modeling_bert",
        "transformers.models.bert.tokenization_bert",
    ]
)


def start(work, *arguments, variables=None, die_at=None, largest_file=None, log=None):
    """`die_at` is a function's dotted name and a count: the process gets SIGKILL as that call ends."""
    options = ({**os.environ, **(variables or {})}, die_at, largest_file, log)
    process = _CONTEXT.Process(target=_child, args=(work, arguments, *options), daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(600)
    return process.exitcode


def clmsm(*arguments):
    from clmsm_lib.cli import main

    sys.argv = ["clmsm", *map(str, arguments)]
    main()


def _child(work, arguments, variables, die_at, largest_file, log):
    gc.freeze()  # collecting what was imported would copy all its pages
    os.environ.clear()
    os.environ.update(variables)
    if log:
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if die_at:
        _arm(*die_at)
    work(*arguments)


def _arm(dotted, fatal):
    place, _, name = dotted.rpartition(".")
    owner, calls = pkgutil.resolve_name(place), count(1)
    real = getattr(owner, name)

    def doomed(*arguments, **options):
        result = real(*arguments, **options)
        if next(calls) == fatal:
            for file in (each for each in arguments if isinstance(each, Path) and each.is_file()):
                os.truncate(file, file.stat().st_size // 2)  # as if it had been half written
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, doomed)
