"""Time and peak memory of each stage from a large corpus to its triplets, beside a peer.

    python benchmarks/corpus_scale.py --recipes 250000 --scratch DIR --format json

Recipes are generated in Recipe1M+'s layout, as one JSON array; the scratch folder needs 4 kB for each.
Their titles are those of the public recipe archive, and then halves of two of those joined.
Every name is embedded and parsed, and every stage runs in a process of its own.
The peer is sentence-transformers' `mine_hard_negatives`, which embeds in fp32 and searches exactly.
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
from joblib.externals.loky import get_reusable_executor

from clmsm_lib.config import CorpusSettings, TripletSettings
from clmsm_lib.corpus import names
from clmsm_lib.corpus.build import read_sources, write_corpus
from clmsm_lib.corpus.neighbours import EXACT_LIMIT, nearest
from clmsm_lib.corpus.store import Corpus, write_tokens
from clmsm_lib.corpus.triplets import NEIGHBOURS, dishes_in, mine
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


def peer(folder, encoder):
    """It gives the nearest names of each repeated one. It finds no noun roots, and draws no recipes."""
    from datasets import Dataset
    from sentence_transformers.util import mine_hard_negatives

    dishes = dishes_in(Corpus(folder / "corpus"))
    repeated = [name for name, size in zip(dishes.names, dishes.sizes, strict=True) if size > 1]
    found = mine_hard_negatives(
        Dataset.from_dict({"anchor": repeated, "positive": repeated}),
        names.sentence_model(named_encoder(encoder).path),
        corpus=dishes.names,
        num_negatives=NEIGHBOURS,
        output_format="n-tuple",
        batch_size=256,
        use_faiss=True,
        verbose=False,
    )
    number = {name: row for row, name in enumerate(dishes.names)}
    np.save(folder / "peer.npy", [[number[name] for name in row.values()] for row in found])
    return {"queries": len(found)}


def agreement(folder):
    """The shares of the peer's neighbours that we find too: of all, and of those that can be negatives."""
    rows, roots = np.load(folder / "peer.npy"), np.array(names.read_roots(folder))
    queries, theirs = rows[:, 0], rows[:, 2:]
    ours = nearest(names.read_vectors(folder), queries, NEIGHBOURS)
    is_found = (theirs[:, :, None] == ours[:, None, :]).any(axis=2)
    has_root = roots[theirs] == roots[queries, None]
    return {"all": round(float(is_found.mean()), 4), "same_root": round(float(is_found[has_root].mean()), 4)}


def timed(work, *arguments):
    """The peak is that of the stage's process plus that of its largest worker."""
    started = time.perf_counter()
    figures = work(*arguments)
    seconds = time.perf_counter() - started
    get_reusable_executor(reuse=True).shutdown()  # a worker is counted once it has ended
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = sum(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": round(seconds, 1), "peak_mb": round(peak / 1e6), **figures}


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
    arguments = {generate: [options.recipes]} | {work: [options.encoder] for work in (embed, tokenise, peer)}
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        report = {
            work.__name__: apart(work, Path(scratch), *arguments.get(work, ()))
            for work in (generate, build, embed, parse, search_and_mine, tokenise, peer, agreement)
        }
    if options.format == "json":
        print(json.dumps({**report, **circumstances()}, indent=1))
    for name, figures in report.items() if options.format == "text" else ():
        print(f"{name}: " + ", ".join(f"{key} {value}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
