import runpy
import sys
from pathlib import Path

from tests.recovery.children import start, status_of

ABSENT = """cooklang datasets faiss ijson lxml mammoth matplotlib nltk openpyxl pandas recipe_scrapers
    scipy sentence_transformers spacy tensorboard""".split()


def without_the_extras(*arguments):
    loaded = [name for name in sys.modules if name.partition(".")[0] in ABSENT]
    sys.modules.update(dict.fromkeys([*ABSENT, *loaded]))
    sys.argv = list(map(str, arguments))
    runpy.run_path(sys.argv[0], run_name="__main__")


def test_the_cuda_check_passes_on_a_cpu_with_only_the_training_packages(tiny_encoder):
    script = Path(__file__).parents[2] / "benchmarks" / "cuda_check.py"
    assert status_of(start(without_the_extras, script, "--allow-cpu", "--encoder", tiny_encoder)) == 0
