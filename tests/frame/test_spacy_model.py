import sys
from pathlib import Path

import pytest

from clmsm_lib import InputError
from clmsm_lib.data import spacy_model


@pytest.fixture
def installers(tmp_path, monkeypatch):
    """An environment without the model, in which pip fails and only the tools put in the list work."""
    working, model = [], "a_missing_model"

    def succeeds(tool, *arguments):
        for prefix in (each.removeprefix("--prefix=") for each in arguments if each.startswith("--prefix=")):
            for name in (model, f"{model}-{spacy_model.PARSER_VERSION}.dist-info"):
                Path(prefix, "site-packages", name).mkdir(parents=True)
            Path(prefix, "site-packages", model, "__init__.py").touch()
        return tool in working

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(spacy_model.shutil, "which", str)
    for name, value in {"PARSER": model, "_succeeds": succeeds, "_packages": lambda: tmp_path}.items():
        monkeypatch.setattr(spacy_model, name, value)
    return working


def test_the_parser_fetches_its_model_from_conda_forge_when_pip_cannot(installers, monkeypatch):
    installers.append("conda")
    monkeypatch.setitem(
        sys.modules, "spacy", type("Spacy", (), {"load": lambda *_, **__: spacy_model.has_parser()})
    )
    assert not spacy_model.has_parser()
    assert spacy_model.parser.__wrapped__()


def test_with_no_way_to_the_model_the_message_gives_two(installers):
    with pytest.raises(InputError, match=r"pip install.*micromamba"):
        spacy_model.install_parser()
