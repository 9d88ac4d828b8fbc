"""Text from a file is shown and never obeyed, and a model's folder brings weights and no code."""

import io
import json
import os
import shutil

import pytest
import torch
from matplotlib.text import Text
from safetensors.torch import load_file

from clmsm_lib import Grid, InputError, Procedure, Track
from clmsm_lib.corpus.names import write_vectors
from clmsm_lib.report.figures import grid_figure
from clmsm_lib.report.tables import table
from clmsm_lib.training.encoders import load_model, load_tokenizer
from clmsm_lib.training.hub import locate_model

MARKUP, MATHEMATICS = "</script><b>bold</b>", r"$\nonsense{$"


def test_a_figure_reads_no_mathematics():
    grid = Grid(Procedure((MATHEMATICS,)), (Track(MATHEMATICS, ("?", MATHEMATICS)),))
    figure = grid_figure({MATHEMATICS: grid}, MATHEMATICS)
    figure.savefig(io.BytesIO())  # parsing it would raise
    shown = [text for text in figure.findobj(Text) if MATHEMATICS in text.get_text()]
    assert len(shown) >= 5 and not any(text.get_parse_math() for text in shown)


def test_a_table_escapes_its_cells_and_its_labels():
    page = table([{"name": MARKUP, MARKUP: MARKUP}], "name")._repr_html_()
    assert "<b>" not in page and page.count("&lt;b&gt;") == 3


@pytest.fixture
def pickled(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def test_pytorch_weights_load_like_safetensors_and_are_named_when_cut(pickled, tiny_encoder):
    ours, theirs = (load_model(locate_model(str(each))).state_dict() for each in (pickled, tiny_encoder))
    torch.testing.assert_close(ours, theirs)
    (pickled / "pytorch_model.bin").write_bytes((pickled / "pytorch_model.bin").read_bytes()[:-300])
    with pytest.raises(InputError, match="damaged"):
        load_model(pickled)


def test_pytorch_weights_can_call_nothing(pickled, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    torch.save({"weight": Call()}, pickled / "pytorch_model.bin")
    for load in (load_model, lambda model: write_vectors(["soup"], model, tmp_path)):
        with pytest.raises(InputError, match="no model that can be loaded"):
            load(pickled)
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("named", ["own.Model", "sentence_transformers.models.Router", "os.getcwd"])
def test_a_name_encoder_may_name_no_class_of_its_own(tiny_encoder, tmp_path, named):
    folder = shutil.copytree(tiny_encoder, tmp_path / "model")
    (folder / "own.py").write_text("raise SystemExit('it was run')")
    (folder / "dense").mkdir()
    (folder / "dense" / "config.json").write_text(json.dumps({"activation_function": named}))
    for kind in (named, "sentence_transformers.models.Dense"):
        (folder / "modules.json").write_text(json.dumps([{"name": "0", "path": "dense", "type": kind}]))
        with pytest.raises(InputError, match=f"asks to run the code of {named}"):
            write_vectors(["soup"], folder, tmp_path)


def test_code_in_a_models_folder_is_not_run(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "model")
    (folder / "own.py").write_text("raise SystemExit('it was run')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model", "AutoTokenizer": ["own.Tokenizer", None]}
    for file in (folder / "config.json", folder / "tokenizer_config.json"):
        file.write_text(json.dumps({**json.loads(file.read_text()), "auto_map": classes}))
    assert type(load_model(folder)).__module__.startswith("transformers.models.")
    assert type(load_tokenizer(folder)).__module__.startswith("transformers.")
    write_vectors(["soup"], folder, tmp_path)
