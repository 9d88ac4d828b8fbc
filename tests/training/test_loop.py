import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

from clmsm_lib import InputError
from clmsm_lib.config import Optimiser, Speed
from clmsm_lib.storage import RESUMABLE
from clmsm_lib.training import devices
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of, rate_factor, split_by_tokens


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.head = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5)), nn.Linear(8, 1)

    def forward(self, target):
        return {"loss": (self.head(self.encoder(torch.ones(3))) - target).square().sum()}


def fit(folder, stop_at=None, target=1.0, **options):
    model, seen = Line(), []

    def update(number, *_):
        if number == stop_at:
            raise KeyboardInterrupt
        seen.append(number)
        return Update([target, target * number], tokens=2)

    task = Task("line", model, update, updates=9, updates_per_epoch=3, seed=0, **options)
    history = train(task, Optimiser(learning_rate=0.01), Speed(checkpoint_seconds=0), folder)
    return model.state_dict(), history, seen


def test_a_resumed_run_ends_bit_for_bit_as_an_unbroken_one(tmp_path):
    weights, history, _ = fit(tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "broken", stop_at=4)
    resumed, resumed_history, seen = fit(tmp_path / "broken")
    assert seen == [4, 5, 6, 7, 8]
    assert resumed_history == history
    torch.testing.assert_close(resumed, weights, atol=0, rtol=0)
    assert list((tmp_path / "broken" / "tensorboard" / "line").glob("events.*"))


def test_the_best_epoch_is_kept_across_a_restart(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "a", stop_at=7, validate=iter([1, 5]).__next__, keep_best=True)
    kept, history, _ = fit(tmp_path / "a", validate=lambda: 2, keep_best=True)
    assert [row["validation"] for row in history if "validation" in row] == [1, 5, 2]
    assert kept["head.weight"].equal(
        fit(tmp_path / "b", validate=iter([0, 9, 0]).__next__, keep_best=True)[0]["head.weight"]
    )
    assert not kept["head.weight"].equal(fit(tmp_path / "c")[0]["head.weight"])


def test_a_loss_that_is_not_finite_stops_training(tmp_path):
    with pytest.raises(InputError, match="at update 1"):
        fit(tmp_path, target=float("nan"))


@pytest.mark.parametrize("seconds", [0, 9999], ids=["checkpoint", "end"])
def test_weights_that_are_not_finite_are_never_stored(seconds, tmp_path):
    model = Line()
    model.head.bias.register_hook(lambda gradient: gradient * float("inf"))
    task = Task("line", model, lambda *_: Update([1.0], 1), updates=1, updates_per_epoch=1, seed=0)
    with pytest.raises(InputError, match="not finite after update 1"):
        train(task, Optimiser(), Speed(checkpoint_seconds=seconds), tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_version_1_checkpoint_still_resumes_and_a_cut_one_is_named(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "checkpoint-v1"
    file = shutil.copytree(stored, tmp_path / "old" / RESUMABLE) / "line.safetensors"
    weights, _, seen = fit(tmp_path / "old")
    assert seen == [4, 5, 6, 7, 8]
    torch.testing.assert_close(weights, fit(tmp_path / "new")[0])
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"line\.safetensors is damaged\. Delete it"):
        fit(tmp_path / "old")


def test_each_epoch_sees_every_example_once_in_a_new_order():
    epochs = [
        [i for update in updates for i in examples_of(update, 10, 4, seed=0)]
        for updates in (range(3), range(3, 6))
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert epochs[0] != epochs[1]


def test_learning_rates():
    assert [rate_factor(n, 6, 0, Optimiser(warmup=0.34)) for n in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert [rate_factor(0, 9, epoch, Optimiser(halve_every_epochs=50)) for epoch in (49, 50, 100)] == [
        1,
        0.5,
        0.25,
    ]


def test_passes_are_filled_by_tokens():
    assert split_by_tokens("abcde", [3, 4, 20, 5, 5], 10) == [["a", "b"], ["c"], ["d", "e"]]


def test_each_run_in_a_process_computes_at_its_own_precision(tmp_path):
    seen = []
    for number, precision in enumerate(("bf16", "bf16", "fp32", "fp16")):
        model = Line()
        model.head.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
        task = Task("line", model, lambda *_: Update([1.0], 1), updates=1, updates_per_epoch=1, seed=0)
        train(task, Optimiser(), Speed(precision=precision), tmp_path / str(number))
        assert model.head.weight.dtype == torch.float32
    assert seen == [torch.bfloat16, torch.bfloat16, torch.float32, torch.float16]


@pytest.mark.parametrize(
    ("has_bf16", "width", "expected"), [(True, 768, "bf16"), (True, 128, "fp32"), (False, 768, "fp32")]
)
def test_a_cpu_takes_bf16_only_where_that_is_faster(has_bf16, width, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "cpu_has_bf16", lambda: has_bf16)
    assert devices.precision_of(Speed(), nn.Linear(width, width)) == expected


def test_a_gpu_whose_driver_is_too_old_stops_training_instead_of_leaving_it_to_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"driver 580.*CUDA_VISIBLE_DEVICES"):
        fit(tmp_path)
