"""What earlier releases stored must still open. A new format gets new fixtures, beside these."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from clmsm_lib import InputError, Procedure, shipped
from clmsm_lib.app.tracking.corrections import load_corrections
from clmsm_lib.app.world.tracker import load_world
from clmsm_lib.config import SquadSettings
from clmsm_lib.data.squad import Question
from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pretraining import train
from clmsm_lib.pretraining.masking import Masked
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.packing import pack
from clmsm_lib.report.results import read_results
from clmsm_lib.report.study import Study
from clmsm_lib.storage import MANIFEST, read_versioned
from clmsm_lib.tracking.baselines import no_change
from clmsm_lib.tracking.squad import Answerer
from clmsm_lib.training.encoders import load_tokenizer

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_pretrained_encoder():
    folder = FIXTURES / "encoder-v1"
    assert read_versioned(folder / MANIFEST, train.FORMAT, train.VERSION)["updates"] == 2
    ids = np.array(load_tokenizer(folder)("Add [MASK].")["input_ids"])
    vectors, logits = Pretrainer.load(folder)[0].read(pack([Masked(ids, np.array([2]), ids[:1])]))
    expected = torch.tensor([0.2046, 0.2397, 1.1569, -1.6006, 0.1820, 0.1927])
    torch.testing.assert_close(torch.cat([vectors[0], logits[0, :2]]), expected, atol=1e-4, rtol=0)


def test_a_question_answerer():
    folder = FIXTURES / "answerer-v1"
    assert read_versioned(folder / MANIFEST, "question answerer", 1)["questions"] == 2
    model = Answerer(folder, SquadSettings()).eval()
    assert model.span.weight[0, 0].item() == pytest.approx(0.7675, abs=1e-4)
    assert (
        model.answer(Question("Where is the milk?", "Peel the banana. Add milk.")) == "Peel the banana. Add"
    )


@pytest.mark.parametrize(("version", "precision"), [(1, ""), (2, "bf16")])
def test_results(version, precision):
    (result,) = read_results(FIXTURES / f"results-v{version}" / "results.json")
    assert (result.key, result.seeds, result.precision) == (("task", "system", "test"), (0, 1), precision)
    assert result.scores == {"f1": Estimate(50, 40, 60)}


def test_a_unit_of_the_study():
    found = Study.read(FIXTURES / "study-v1").rows.set_index("measure").loc["distance 0"]
    assert (found.variant, found.tokens, found.table[0].tolist()) == ("clmsm", 6139596, [4, 9])


def test_a_world_model_tracks_with_its_heads_and_the_shipped_linker(tmp_path, monkeypatch, shipped_base):
    """Each tensor repeats 23 values, to keep the archive small. The base model has a relative path."""
    shutil.unpack_archive(FIXTURES / "world-v1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(FIXTURES)
    model = load_world(tmp_path / "world")
    heads = model.reader.heads
    assert len(heads.members) == 3
    assert all(
        own.flatten()[0] == pytest.approx(-0.15, abs=1e-3) for own in heads.members.state_dict().values()
    )
    assert heads.commands.equal(load_world(shipped.folder("tracker") / "world").reader.heads.commands)
    (track,) = model.track(Procedure(("Put the rice in a pot.", "Stir the rice.")), ["rice"]).tracks
    assert len(track.states) == len(track.within) == 3


def test_a_world_model_with_adapters_and_a_linker(tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURES / "world-v2.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(FIXTURES)
    model = load_world(tmp_path / "world")
    assert (model.calibration, len(model.reader.encoder.adapters)) == ((0.5, 1.0), 6)
    assert all(own.flatten()[0] == pytest.approx(-0.15, abs=1e-3) for own in model.state_dict().values())


def test_a_stages_record_opens_but_its_result_is_not_served_for_unknown_code(tmp_path, monkeypatch):
    monkeypatch.setenv("CLMSM_CACHE", str(shutil.copytree(FIXTURES / "stage-v1", tmp_path / "cache")))
    (record,) = (tmp_path / "cache").rglob("provenance.json")
    assert read_versioned(record, "stage record", 1)["settings"] == {"size": 1}
    stage = Stage("example", print, {"size": 1}, (Source("corpus", FIXTURES / "corpus-v1" / "corpus"),))
    assert not stage.is_finished


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"format": "corpus"}', '{"format": "corpus", "format_version": "new"}', "[" * 99_999],
    ids=len,
)
def test_a_damaged_manifest_is_bad_input(text, tmp_path):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(InputError, match="unreadable"):
        read_versioned(tmp_path / MANIFEST, "corpus", 1)


def test_a_trackers_corrections():
    corrections, recipe = load_corrections(FIXTURES / "corrections-v1"), Procedure(("Boil the rice.",))
    grid = corrections.track(no_change([]), recipe, ["rice", "salt"])
    assert [track.states for track in grid.tracks] == [("?", "pot"), ("?", "?")]
