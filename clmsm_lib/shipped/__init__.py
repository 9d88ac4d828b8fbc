"""The trained models that come with the package. Each folder has a model card."""

from pathlib import Path

REVISIONS = {
    "deepset/roberta-base-squad2": "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
"""The commit of each base model on the Hugging Face Hub. A head fits only the weights that it learnt over."""


def folder(name: str) -> Path:
    """Of `tracker`, `entities`, `aqa` or `aligner`."""
    return Path(__file__).parent / name
