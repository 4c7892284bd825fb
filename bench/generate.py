"""Writes a seeded state directory in the layout of Node 2026.7.1.

python -m bench.generate lean /tmp/lean --sessions 100000
"""

import argparse
import json
import random
import time
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

DAY_MS = 86_400_000
STALE_SHARE = 0.75
CORPUS_WORDS = 1_000_000
OTHER_SCRIPTS = ["सत्र", "डिस्क", "会话", "磁盘上", "جلسة", "café", "🦞"]


@dataclass(frozen=True)
class Shape:
    sessions: int  # for each agent
    messages: int  # on average; with 0 there are no transcripts
    agents: int = 1
    skills_bytes: int = 0
    huge_transcript_bytes: int = 0
    huge_event_bytes: int = 0


SHAPES = {
    "demo": Shape(2_000, 10),
    "lean": Shape(10_000, 20),
    "fat": Shape(2_000, 20, skills_bytes=36_000),
    "served": Shape(2_000, 60),
    "rows": Shape(100_000, 2),
    "bare": Shape(1_000_000, 0),
    "huge-transcript": Shape(100, 20, huge_transcript_bytes=400_000_000),
    "huge-event": Shape(100, 20, huge_event_bytes=11_000_000),
    "huge-index": Shape(2_500, 2, skills_bytes=36_000),
    "agents": Shape(10, 10, agents=700),
}


def iso(ms):
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class Writer:
    def __init__(self, shape, seed):
        self.shape = shape
        self.random = rng = random.Random(seed)
        self.now = int(time.time() * 1000)
        # Words of Zipf frequency compress about as well as English does.
        syllables = [
            a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "i", "o", "u", "er", "an")
        ]
        words = ["".join(rng.choices(syllables, k=1 + (n > 60) + n % 3)) for n in range(30_000)]
        words[500 : 500 + len(OTHER_SCRIPTS)] = OTHER_SCRIPTS
        self.words = words
        weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self.corpus = " ".join(rng.choices(words, cum_weights=weights, k=CORPUS_WORDS))
        self.skills = [self.skills_snapshot(version) for version in range(3)]

    def text(self, mean):
        length = 8 + int(self.random.expovariate(1 / mean))
        start = self.random.randrange(len(self.corpus) - length)
        return self.corpus[start : start + length]

    def hex(self, digits):
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def skills_snapshot(self, version):
        skills, size = [], 0
        while size < self.shape.skills_bytes:
            name = self.text(4).strip().replace(" ", "-")
            about = f"<name>{name}</name>\n<description>{self.text(300)}</description>"
            skills.append((name, f"<skill>\n{about}\n</skill>\n"))
            size += len(skills[-1][1]) + 60
        names = [{"name": name} for name, _ in skills]
        return {"prompt": "".join(text for _, text in skills), "skills": names, "version": version}

    def key(self, agent, number, is_stale):
        """Stale rows are of the kinds that every release removes, so all do the same work."""
        kinds = [f"cron:job-{number % 40}:run:{self.uuid()}", f"subagent:{self.uuid()}"]
        kinds.append(f"hook:{self.uuid()}")
        if not is_stale:
            kinds += [f"telegram:direct:{number}", f"discord:channel:{number}"]
            kinds.append(f"dashboard:{self.uuid()}")
        return f"agent:{agent}:{self.random.choice(kinds) if number else 'main'}"

    def entry(self, key, session_id, at):
        rng = self.random
        tokens = rng.randrange(2_000, 150_000)
        entry = {
            "sessionId": session_id,
            "updatedAt": at,
            "sessionStartedAt": at - 600_000,
            "lastInteractionAt": at - 2_000,
            "systemSent": True,
            "abortedLastRun": False,
            "chatType": "channel" if ":channel:" in key else "direct",
            "status": "done",
            "modelProvider": "mock",
            "model": "mock-1",
            "contextTokens": 200_000,
            "inputTokens": tokens,
            "outputTokens": rng.randrange(2_000),
            "totalTokens": tokens,
            "totalTokensFresh": True,
        }
        if rng.random() < 0.02:
            entry["label"] = f"{self.text(6).strip()} {session_id[:8]}"
        if self.shape.skills_bytes:
            tools = [{"name": f"tool_{n}", "schemaChars": 90 * n} for n in range(30)]
            entry["skillsSnapshot"] = rng.choice(self.skills)
            entry["systemPromptReport"] = {
                "generatedAt": at,
                "sessionId": session_id,
                "systemPrompt": {"chars": tokens, "hash": self.hex(64)},
                "tools": {"entries": tools},
            }
        return entry

    def events(self, session_id, at):
        """Without end."""
        header = {"type": "session", "version": 3, "id": session_id, "timestamp": iso(at)}
        yield json.dumps(header | {"cwd": "/srv"}, separators=(",", ":")) + "\n"
        parent, tokens = "null", 2_000
        while True:
            for role in ("user", "assistant"):
                at += self.random.randrange(100, 9_000)
                if role == "user":
                    body = f'"content":"{self.text(110)}","idempotencyKey":"{self.uuid()}:user"'
                else:
                    tokens += self.random.randrange(400)
                    body = (
                        f'"content":[{{"type":"text","text":"{self.text(360)}"}}],'
                        '"api":"openai-completions","provider":"mock","model":"mock-1",'
                        f'"usage":{{"input":{tokens},"output":{tokens % 300},"cacheRead":0,'
                        f'"cacheWrite":0,"totalTokens":{tokens + tokens % 300}}},'
                        '"stopReason":"stop"'
                    )
                own = f'"{self.hex(8)}"'
                yield (
                    f'{{"type":"message","id":{own},"parentId":{parent},"timestamp":"{iso(at)}",'
                    f'"message":{{"role":"{role}",{body},"timestamp":{at}}}}}\n'
                )
                parent = own

    def transcript(self, path, session_id, at, is_main):
        """Gives the number of events."""
        events = self.events(session_id, at - 600_000)
        count = 1 + self.random.randint(1, 2 * self.shape.messages - 1)
        with path.open("wb") as file:
            file.write("".join(next(events) for _ in range(count)).encode())
            while is_main and file.tell() < self.shape.huge_transcript_bytes:
                file.write("".join(next(events) for _ in range(1000)).encode())
                count += 1000
            if is_main and self.shape.huge_event_bytes:
                data = self.random.randbytes(self.shape.huge_event_bytes // 2).hex()
                event = json.loads(next(events))
                event["message"]["content"] = [{"type": "image", "data": data}]
                file.write(json.dumps(event).encode() + b"\n")
                count += 1
        return count

    def store(self, directory, agent, totals):
        directory.mkdir(parents=True)
        with (directory / "sessions.json").open("w", encoding="utf-8") as index:
            for number in range(self.shape.sessions):
                is_stale = number > 0 and self.random.random() < STALE_SHARE
                days = self.random.uniform(35, 300) if is_stale else self.random.uniform(0, 6)
                at, session_id = self.now - int(days * DAY_MS), self.uuid()
                key = self.key(agent, number, is_stale)
                member = json.dumps(
                    {key: self.entry(key, session_id, at)}, indent=2, ensure_ascii=False
                )
                index.write(("," if number else "{") + member[1:-2])
                path = directory / f"{session_id}.jsonl"
                if self.shape.messages:
                    totals["events"] += self.transcript(path, session_id, at, not number)
                totals["sessions"] += 1
                totals["stale"] += is_stale
            index.write("\n}")


def generate(shape, state, seed):
    """Gives what was written: sessions, stale ones among them, and events."""
    writer, totals = Writer(shape, seed), {"sessions": 0, "stale": 0, "events": 0}
    agents = ["main", *(f"agent-{n}" for n in range(1, shape.agents))]
    for agent in agents:
        writer.store(state / "agents" / agent / "sessions", agent, totals)
    config = {"session": {"maintenance": {"pruneAfter": "30d", "maxEntries": 2 * shape.sessions}}}
    config["cron"] = {"sessionRetention": False}  # Node's cleanup command leaves cron runs too.
    if shape.agents > 1:
        config["agents"] = {"list": [{"id": agent} for agent in agents]}
    (state / "openclaw.json").write_text(json.dumps(config, indent=2))
    return totals


def main():
    parser = argparse.ArgumentParser(description="Write a legacy state directory.")
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("state", type=Path, help="a directory that does not exist yet")
    parser.add_argument("--sessions", type=int, help="for each agent, in place of the shape's")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.state.exists() and any(args.state.iterdir()):
        parser.error(f"{args.state} is not empty")
    shape = SHAPES[args.shape]
    shape = replace(shape, sessions=args.sessions or shape.sessions)
    print(json.dumps(generate(shape, args.state, args.seed)))


if __name__ == "__main__":
    main()
