"""Time and peak memory of each stage from a large corpus to its triplets, and FAISS's recall.

    python benchmarks/corpus_scale.py --recipes 250000 --scratch DIR --format json

Recipes are generated in Recipe1M+'s layout, as one JSON array; the scratch folder needs 4 kB for each.
Their titles are those of the public recipe archive, and then halves of two of those joined.
Every name is embedded and parsed, and every stage runs in a process of its own.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from random import Random

import numpy as np

from clmsm_lib.config import CorpusSettings, TripletSettings
from clmsm_lib.corpus import names
from clmsm_lib.corpus.build import read_sources, write_corpus
from clmsm_lib.corpus.neighbours import EXACT_LIMIT, approximate_nearest, exact_nearest
from clmsm_lib.corpus.store import Corpus, write_tokens
from clmsm_lib.corpus.triplets import dishes_in, mine
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.pipeline.provenance import circumstances
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.corpus import profile_corpus
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.procedure import Procedure

NEW_TITLE = 0.52  # RecipeNLG has 1.3 million distinct titles; the paper keeps 2.5 million recipes
BENCHMARK_RECIPES = 174  # as many as ARA and R2VQ


@cache
def pools():
    """Steps and ingredient lines to draw from."""
    recipes = sample_recipes(2000)
    return [step for recipe in recipes for step in recipe.steps], [
        line for own in recipes for line in own.ingredients
    ]


def new_titles(random):
    real = dishes_in(Corpus(profile_corpus(Run.open("cpu")).path)).names
    yield from random.sample(real, len(real))
    while True:
        one, other = (title.split() for title in random.sample(real, 2))
        yield " ".join([*one[: len(one) // 2], *other[len(other) // 2 :]])


def method(random):
    """About 130 words, as in the paper's Table 7."""
    steps = pools()[0]
    return [" ".join(random.choices(steps, k=2)) for _ in range(random.randint(4, 11))]


def generate(folder, count):
    """Titles follow Simon's process: new, or else that of an earlier recipe, which gives a Zipf-like tail."""
    random, titles, lines = Random(0), [], pools()[1]
    new = new_titles(random)
    with (folder / "layer1.json").open("w", encoding="utf-8") as file:
        for number in range(count):
            titles.append(
                random.choice(titles) if titles and random.random() > NEW_TITLE else next(new).title()
            )
            record = {
                "id": str(number),
                "title": titles[-1],
                "ingredients": [{"text": line} for line in random.choices(lines, k=random.randint(6, 18))],
                "instructions": [{"text": step} for step in method(random)],
            }
            file.write((",\n" if number else "[\n") + json.dumps(record))
        file.write("\n]\n")
    return {"file_mb": round((folder / "layer1.json").stat().st_size / 1e6)}


def build(folder):
    random = Random(1)
    kept_out = {"benchmark": [Procedure(tuple(method(random))) for _ in range(BENCHMARK_RECIPES)]}
    (folder / "corpus").mkdir()
    sources = read_sources([folder / "layer1.json"])
    summary = write_corpus(sources, folder / "corpus", CorpusSettings(unpaired_share=1), kept_out)
    (folder / "layer1.json").unlink()
    return {
        "kept": summary["kept"],
        "dishes": sum(summary["dishes_by_recipes"].values()),
        "step_words_a_recipe": round(summary["sources"]["layer1.json"]["step_words"] / summary["kept"]),
    }


def tokenise(folder, encoder):
    from clmsm_lib.training.encoders import load_tokenizer

    (folder / "tokens").mkdir()
    write_tokens(Corpus(folder / "corpus"), load_tokenizer(named_encoder(encoder).path), folder / "tokens")
    return {}


def embed(folder, encoder):
    names.write_vectors(dishes_in(Corpus(folder / "corpus")).names, named_encoder(encoder).path, folder)
    return {}


def parse(folder):
    names.write_roots(dishes_in(Corpus(folder / "corpus")).names, folder)
    return {}


def search_and_mine(folder):
    dishes, roots = dishes_in(Corpus(folder / "corpus")), names.read_roots(folder)
    _, summary = mine(dishes, names.read_vectors(folder), roots, TripletSettings())
    search = "exact" if len(roots) <= EXACT_LIMIT else "FAISS"
    return {"search": search, "queries": summary["paired_dishes"], "triplets": summary["triplets"]}


def recall(folder):
    vectors = names.read_vectors(folder)
    queries = np.random.default_rng(0).permutation(len(vectors))[:2000]
    exact, found = (search(vectors, queries, 20) for search in (exact_nearest, approximate_nearest))
    return {"at_20": round(float((exact[:, :, None] == found[:, None, :]).any(axis=2).mean()), 4)}


def timed(work, *arguments):
    started, started_cpu = time.perf_counter(), time.process_time()
    figures = work(*arguments)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = sum(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024)
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(time.process_time() - started_cpu, 1),
        "peak_mb": round(peak / 1e6),
        **figures,
    }


def apart(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        figures = process.submit(timed, work, *arguments).result()
    print(work.__name__, figures, file=sys.stderr)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--recipes", type=int, default=250_000)
    parser.add_argument("--encoder", default=TripletSettings().name_encoder)
    parser.add_argument("--scratch", type=Path, help="a folder on a disk, not in memory")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    options = parser.parse_args()
    arguments = {generate: [options.recipes], tokenise: [options.encoder], embed: [options.encoder]}
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        report = {
            work.__name__: apart(work, Path(scratch), *arguments.get(work, ()))
            for work in (generate, build, embed, parse, search_and_mine, tokenise, recall)
        }
    if options.format == "json":
        print(json.dumps({**report, **circumstances()}, indent=1))
    for name, figures in report.items() if options.format == "text" else ():
        print(f"{name}: " + ", ".join(f"{key} {value}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
