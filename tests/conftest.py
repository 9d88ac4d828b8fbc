import os
from pathlib import Path

import pytest
from hypothesis import settings

from clmsm_lib import InputError
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from tests.keyed_code import unkeyed_files

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Tests share one fresh cache, write no outputs into the checkout, and download nothing."""
    root = tmp_path_factory.mktemp("clmsm")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLMSM_CACHE", str(root / "cache"))
        patch.setenv("CLMSM_OUTPUTS", str(root / "outputs"))
        patch.setenv("CLMSM_OFFLINE", "1")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.delenv("CLMSM_PROFILE", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def keys_hold_the_code():
    """Whatever stage a test builds, its key must hold the code that it calls."""
    build = Stage._build

    def checked(stage):
        assert not unkeyed_files(stage), f"Name these in the `code` of {stage.name}: {unkeyed_files(stage)}"
        build(stage)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stage, "_build", checked)
        yield


@pytest.fixture(scope="session")
def public():
    """`public("propara")` is that folder of CLMSM_DATA. Without it a test skips, unless it is required."""

    def folder(name):
        root = os.environ.get("CLMSM_DATA")
        path = Path(root, name) if root else None
        if path and path.is_dir() and not (name in CATALOG and CATALOG[name].missing_from(path)):
            return path
        if os.environ.get("CLMSM_REQUIRE_DATA"):
            pytest.fail(f"CLMSM_REQUIRE_DATA is set, but CLMSM_DATA has no {name}")
        return pytest.skip(f"needs the public data {name} under CLMSM_DATA")

    return folder


@pytest.fixture(scope="session")
def smoke(isolated):
    return Run.open("smoke")


@pytest.fixture(scope="session")
def tiny_encoder(isolated):
    from clmsm_lib.pipeline.stages.encoders import named_encoder

    return named_encoder("tiny").path


@pytest.fixture(scope="session")
def shipped_base(isolated):
    from clmsm_lib.training.hub import locate_model

    try:
        return locate_model("deepset/roberta-base-squad2")
    except InputError:
        return pytest.skip("needs the shipped tracker's base model in the Hugging Face cache")


class _WouldBuildError(Exception):
    pass


@pytest.fixture
def first_built(monkeypatch):
    """`first_built(call)` names the first stage that the call lacks in the cache, and builds nothing."""

    def stop(stage):
        raise _WouldBuildError(stage.name)

    def name(call):
        with monkeypatch.context() as patch:
            patch.setattr(Stage, "_build", stop)
            try:
                call()
            except _WouldBuildError as stopped:
                return str(stopped)
        return None

    return name
