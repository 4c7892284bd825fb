"""Search through the library beside bare Tantivy, on messages of Zipf-distributed words."""

import argparse
import random
import statistics
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import tantivy

import openclaw
from bench import sides
from bench.sides import expect
from openclaw.config.loading import standard_location
from openclaw.store.opening import open_at
from openclaw.store.search import indexing

WORDS, MESSAGES_IN_A_SESSION, HITS = 100_000, 20, 10


def corpus(count, seed):
    """The words, commonest first, and messages of 5 to 60 of them."""
    rng = random.Random(seed)
    syllables = [a + b for a in "bcdfghklmnprstvw" for b in "aeiou"]
    words = {}
    while len(words) < WORDS:
        words["".join(rng.choices(syllables, k=rng.randint(2, 4)))] = None
    words, weights = list(words), list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
    texts = (rng.choices(words, cum_weights=weights, k=rng.randint(5, 60)) for _ in range(count))
    return words, list(map(" ".join, texts))


def queries(words, seed):
    """For each kind, its target and a hundred queries. None of the rarer words is asked twice."""
    rng = random.Random(seed)

    def pairs(form):
        return [form.format(*rng.sample(words[:30], 2)) for _ in range(100)]

    return {
        "a rare word": (3, rng.sample(words[50_000:], 100)),
        "a middling word": (3, rng.sample(words[1000:2000], 100)),
        "a common word": (1.5, rng.choices(words[:30], k=100)),
        "two common words": (1.5, pairs("{} {}")),
        "a phrase of two": (1.5, pairs('"{} {}"')),
    }


class Bare:
    def __init__(self, folder, texts):
        began = time.perf_counter()
        self._schema = tantivy.SchemaBuilder().add_text_field("text", stored=True).build()
        folder.mkdir()
        self._index = tantivy.Index(self._schema, str(folder))
        writer = self._index.writer()
        for text in texts:
            writer.add_document(tantivy.Document(text=text))
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self.build_seconds = time.perf_counter() - began

    def search(self, text):
        searcher = self._index.searcher()
        query = self._index.parse_query(text, ["text"], conjunction_by_default=True)
        snippets = tantivy.SnippetGenerator.create(searcher, query, self._schema, "text")
        hits = searcher.search(query, HITS, count=False).hits
        return [(s, snippets.snippet_from_doc(searcher.doc(at)).fragment()) for s, at in hits]


def built(state, texts):
    """Store the messages, and return how long it then takes to index them."""
    state.mkdir()
    with openclaw.open(state) as sessions:
        for start in range(0, len(texts), MESSAGES_IN_A_SESSION):
            own = texts[start : start + MESSAGES_IN_A_SESSION]
            sessions.append(f"s{start}", *({"role": "user", "content": text} for text in own))
    with open_at(standard_location(str(state), "main")) as store:
        began = time.perf_counter()
        indexing.catch_up(store)
        return time.perf_counter() - began


def timed(search, text):
    began = time.perf_counter()
    found = search(text)
    return 1000 * (time.perf_counter() - began), found


def row(name, theirs, ours, target):
    """`target` is how many times as long as Tantivy we may take."""
    miss = f" (misses {1 / target:.2f}x)" * (ours > target * theirs)
    return [name, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}x{miss}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    words, texts = corpus(args.messages, args.seed)
    rows = []
    with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder:
        bare, seconds = Bare(Path(folder, "bare"), texts), built(Path(folder, "state"), texts)
        with openclaw.open(Path(folder, "state")) as sessions:
            for name, (target, asked) in queries(words, args.seed).items():
                times = []
                for text in asked:
                    (their_ms, theirs), (our_ms, ours) = (
                        timed(search, text) for search in (bare.search, sessions.search)
                    )
                    exact = [hit.score for hit in ours if not hit.stemmed]
                    expect("the number of hits", len(exact), len(theirs))
                    agree = all(
                        abs(a - b) < b / 100 for a, (b, _) in zip(exact, theirs, strict=True)
                    )
                    expect(f"the same scores for {text}", agree, True)
                    times.append((their_ms, our_ms))
                rows.append(
                    row(f"{name}, ms", *map(statistics.median, zip(*times, strict=True)), target)
                )
    rows.append(row("building the index, s", bare.build_seconds, seconds, 1.5))
    sides.print_table(["Search", "Tantivy", "openclaw", "Speed"], rows)


if __name__ == "__main__":
    main()
