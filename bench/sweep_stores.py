"""The stores of the sweep. Each has the same probe sessions, so that answers are alike in size."""

import base64
import random
import sys
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bench import gateway, sides
from bench.offline import IMPORT
from openclaw import open as open_sessions
from openclaw.config.loading import standard_location
from openclaw.store.entries import EntrySplitter
from openclaw.store.opening import open_at
from openclaw.store.search import indexing
from tests.support import Site
from tests.ui.seeding import seed, session, stream, talk

PROBES = 60
PACK_BYTES = 1_100_000  # smaller packs would be merged
LONG = "agent:main:dashboard:long"


@dataclass(frozen=True)
class Shape:
    sessions: int = 100
    entry_bytes: int = 0
    transcript_mb: int = 0
    agents: int = 1
    connections: int = 0
    is_protected: bool = False
    packs: int = 0


SHAPES = {
    "100": Shape(),
    "2k": Shape(2_000),
    "10k": Shape(10_000),
    "1m": Shape(1_000_000),
    "fat": Shape(2_000, entry_bytes=36_000),
    "transcript": Shape(transcript_mb=400),
    "agents": Shape(agents=700),
    "connections": Shape(connections=1_000),
    "protected": Shape(100_000, is_protected=True),
    "packs": Shape(packs=2_000),
}


def probe(number):
    return f"agent:main:dashboard:probe{number}"


def agent_ids(shape):
    return ["main", *(f"agent{n}" for n in range(1, shape.agents))]


def build(shape, state, seed_number):
    rng, site = random.Random(seed_number), Site(state)
    gateway.configure(state)

    def text(words):
        return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))

    talks = [stream(talk(text(4), text(4))) for _ in range(100)]
    fat = {"skillsSnapshot": {"prompt": text(shape.entry_bytes // 6)}} if shape.entry_bytes else {}

    splitter = EntrySplitter()

    def as_stored(each):
        return replace(each, entry=splitter.split(each.entry.narrow)) if fat else each

    def filler(n):
        kind, fields = "direct", fat
        if shape.is_protected and n % 100:
            choices = [("direct", {"pinnedAt": 1}), ("direct", {"archivedAt": 1}), ("group", {})]
            kind, fields = choices[n % 3]
        days = 1 + 20 * n / shape.sessions
        return as_stored(session(f"telegram:{kind}:{n}", rng.choice(talks), days, **fields))

    seed(site, map(filler, range(shape.sessions - PROBES - 2, 0, -1)))
    chat = stream(talk("the needle", *(text(20) for _ in range(59))))
    probes = (session(f"dashboard:probe{n}", chat, label=f"p{n}", **fat) for n in range(PROBES))
    seed(site, map(as_stored, probes))
    pool = [text(1700)[:10_000].ljust(10_000) for _ in range(60)]
    long = talk(*(pool[n % 60] for n in range(max(60, shape.transcript_mb * 100))))
    seed(site, [session("dashboard:long", long), session("main")])
    for agent in agent_ids(shape)[1:]:
        seed(site, [session(f"irc:direct:{n}", talks[n], 1, agent) for n in range(10)], agent)
    noise = stream(talk(base64.b64encode(rng.randbytes(PACK_BYTES)).decode()))
    with open_sessions(state) as sessions:
        for n in range(shape.packs):
            seed(site, [session(f"irc:direct:{n}", noise, 1)])
            sessions.delete(f"irc:direct:{n}")
    for agent in agent_ids(shape):
        with open_at(standard_location(str(state), agent)) as store:
            indexing.catch_up(store)


def hand_to_node(node, state, target):
    legacy = ("sessions", "export", "--format", "legacy", "--output", str(target))
    sides.ours(node.scratch).run(state, *legacy)
    gateway.configure(target)
    node.run(target, *IMPORT)


if __name__ == "__main__":
    build(SHAPES[sys.argv[1]], Path(sys.argv[2]), int(sys.argv[3]))
