"""Time and peak memory of the corpus and triplet stages at the paper's size, and FAISS's recall.

    python benchmarks/corpus_scale.py --recipes 250000 2500000 --scratch DIR --format json

Recipes are generated in Recipe1M+'s layout, as one JSON array; the scratch folder needs 4 kB for each.
Every stage runs in a process of its own. Embedding and parsing names are timed on a sample and
extrapolated, so the search runs on stand-in vectors: sums of random vectors, one for each word of a name.
Recall is measured on real titles, those of the corpus of `--titles-from`, with the real name encoder.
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
from clmsm_lib.corpus.names import EXACT_LIMIT, approximate_nearest, exact_nearest
from clmsm_lib.corpus.store import Corpus, write_tokens
from clmsm_lib.corpus.triplets import dishes_in, mine
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.pipeline.cache import circumstances
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import corpus as stages
from clmsm_lib.pipeline.stages.corpus import named_encoder
from clmsm_lib.procedure import Procedure

NEW_TITLE = 0.52  # RecipeNLG has 1.3 million distinct titles; the paper keeps 2.5 million recipes
BENCHMARK_RECIPES = 174  # as many as ARA and R2VQ
WIDTH = 384
HEADS = "cake soup salad pie bread stew casserole cookies muffins sauce dip tart curry bake rolls bars"


@cache
def pools():
    """Steps, ingredient lines and title words to draw from."""
    recipes = sample_recipes(2000)
    lines = [line for recipe in recipes for line in recipe.ingredients]
    steps = [step for recipe in recipes for step in recipe.steps]
    return steps, lines, sorted({word for text in lines + steps for word in text.split() if word.isalpha()})


def method(random):
    """About 130 words, as in the paper's Table 7."""
    steps = pools()[0]
    return [" ".join(random.choices(steps, k=2)) for _ in range(random.randint(4, 11))]


def generate(folder, count):
    """Titles follow Simon's process: new, or else that of an earlier recipe, which gives a Zipf-like tail."""
    random, titles, (_, lines, words) = Random(0), [], pools()
    with (folder / "layer1.json").open("w", encoding="utf-8") as file:
        for number in range(count):
            if titles and random.random() > NEW_TITLE:
                titles.append(random.choice(titles))
            else:
                titles.append(" ".join([*random.sample(words, 3), random.choice(HEADS.split())]).title())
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

    tokenizer = load_tokenizer(named_encoder(encoder).path)
    (folder / "tokens").mkdir()
    started = time.perf_counter()
    write_tokens(Corpus(folder / "corpus"), tokenizer, folder / "tokens")
    return {"seconds_after_loading": round(time.perf_counter() - started, 1)}


def name_rates(folder, encoder, sample):
    """Each is timed on one name and on the sample, so that loading its model is not extrapolated."""
    every_name, path = dishes_in(Corpus(folder / "corpus")).names, named_encoder(encoder).path
    works = {"embedding": lambda some, to: names.write_vectors(some, path, to), "parsing": names.write_roots}
    figures = {"names_timed": min(sample, len(every_name))}
    for name, work in works.items():
        seconds = []
        for size in (1, 1, sample):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                started = time.perf_counter()
                work(every_name[:size], Path(scratch))
                seconds.append(time.perf_counter() - started)
        each = (seconds[2] - seconds[1]) / figures["names_timed"]
        figures[f"{name}_seconds_extrapolated"] = round(each * len(every_name))
    return figures


def stand_in_vectors(folder):
    every_name, words = dishes_in(Corpus(folder / "corpus")).names, {}
    random = np.random.default_rng(0)
    vectors = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float16, (len(every_name), WIDTH))
    for row, name in enumerate(every_name):
        words.update({word: random.normal(size=WIDTH) for word in name.split() if word not in words})
        vector = sum(words[word] for word in name.split())
        vectors[row] = vector / np.linalg.norm(vector)
    vectors.flush()
    return {}


def search_and_mine(folder):
    dishes = dishes_in(Corpus(folder / "corpus"))
    roots = [name.rpartition(" ")[2] for name in dishes.names]
    _, summary = mine(dishes, names.read_vectors(folder), roots, TripletSettings())
    search = "exact" if len(roots) <= EXACT_LIMIT else "FAISS"
    return {"search": search, "queries": summary["paired_dishes"], "triplets": summary["triplets"]}


def recall(profile):
    """On an eighth of the names and on all of them, which shows how it falls as the corpus grows."""
    run = Run.open(profile)
    every = names.read_vectors(stages.name_stages(stages.profile_corpus(run), run.settings.triplets)[1].path)
    figures = {"titles": ", ".join(source.label for source in stages.sources(run))}
    for vectors in (every[::8], every):
        queries = np.random.default_rng(0).permutation(len(vectors))[:2000]
        exact = exact_nearest(vectors, queries, 20)
        found = approximate_nearest(vectors, queries, 20)
        hits = (exact[:, :, None] == found[:, None, :]).any(axis=2)
        figures[f"recall_at_20_of_{len(vectors)}_names"] = round(float(hits.mean()), 4)
    return figures


def timed(work, *arguments):
    started, started_cpu = time.perf_counter(), time.process_time()
    figures = work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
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


def measure(count, options):
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch)
        figures = {"generate": apart(generate, folder, count), "build": apart(build, folder)}
        figures["tokenise"] = apart(tokenise, folder, options.encoder)
        if count <= options.search_up_to:
            figures["names"] = apart(name_rates, folder, options.encoder, options.name_sample)
            apart(stand_in_vectors, folder)
            figures["search_and_mine"] = apart(search_and_mine, folder)
    return figures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--recipes", type=int, nargs="*", default=[250_000, 2_500_000])
    parser.add_argument("--encoder", default=TripletSettings().name_encoder)
    parser.add_argument("--search-up-to", type=int, default=sys.maxsize, help="skip it in larger corpora")
    parser.add_argument("--name-sample", type=int, default=4096)
    parser.add_argument("--titles-from", default="cpu", help="a profile, or 'none' to leave recall out")
    parser.add_argument("--scratch", type=Path, help="a folder on a disk, not in memory")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    options = parser.parse_args()
    report = {f"{count} recipes": measure(count, options) for count in options.recipes}
    if options.titles_from != "none":
        report["real titles"] = {"recall": apart(recall, options.titles_from)}
    if options.format == "json":
        print(json.dumps({**report, **circumstances()}, indent=1))
        return
    for heading, parts in report.items():
        print(heading)
        for name, figures in parts.items():
            print(f"  {name}: " + ", ".join(f"{key} {value}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
