# From the checkout: `micromamba create -f environment.yml` (or mamba, or `conda env create`), then activate it.
name: clmsm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements.lock
      - -e .
variables:
  CLMSM_CONDA: "1"
