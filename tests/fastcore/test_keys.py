import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from _fastcore import flags, keys

SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
UUID = "0f81e287-9467-a83a-cb94-3c27c7cc0a4e"
WORDS = (
    "agent main global unknown cron run subagent acp acp-bridge hook node heartbeat thread topic "
    "direct dm group channel telegram signal matrix discord whatsapp explicit dashboard 1@g.us "
    f"internal-session-effects incognito-x incognito- guild-1 channel-2 model-run-{UUID} Xy "
    f"model-run-{UUID[:-1]}g model-run-{UUID[:-1]}-"
).split()
STARTS = [
    "",
    "agent:a:",
    "agent:a:matrix:channel:",
    "agent:a:signal:group:",
    "agent:a:telegram:dm:",
]
part = st.one_of(
    st.sampled_from(["", *WORDS]),
    st.sampled_from(WORDS).map(str.title),
    st.text(st.characters(), max_size=3),
)
any_key = st.one_of(
    st.text(st.characters()),
    st.builds(
        lambda start, parts: start + ":".join(parts),
        st.sampled_from(STARTS),
        st.lists(part, max_size=7),
    ),
)


def reference_normalize(key):
    key = key.strip(SPACES).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    lowered, typed = key.lower().split(":"), key.split(":")
    if room := re.match(r"(agent:[^:]*:)*matrix:(channel|group):", key.lower()):
        first = room[0].count(":")
        markers = [n for n in range(first + 1, len(typed) - 1) if lowered[n] == "thread"]
        kept = set(range(first, len(typed))) - set(markers[-1:])
    else:
        groups = re.finditer(r"(?:^|:)signal:group:([^:]+)", key.lower())
        kept = {key.lower().count(":", 0, match.start(1)) for match in groups}
    return ":".join(typed[n] if n in kept else lowered[n] for n in range(len(typed)))


def reference_split(key):
    match = re.fullmatch(r"agent:([^:]+):([^:].*)", key, re.DOTALL)
    return (match[1].strip(SPACES), match[2]) if match and match[1].strip(SPACES) else (None, key)


def reference_chat(rest):
    named = {"direct": flags.CHAT_DIRECT, "dm": flags.CHAT_DIRECT}
    named |= {"group": flags.CHAT_GROUP, "channel": flags.CHAT_CHANNEL}
    kinds = "(direct|dm|group|channel):[^:]"
    shapes = ["(direct|dm):[^:]", f"[^:]+:{kinds}", f"[^:]+:[^:]+:{kinds}"]
    new = [named[match[1]] for shape in shapes if (match := re.match(shape, rest))]
    old = {
        r"group:[^:]|(whatsapp:)?[^:]+@g\.us\Z": flags.CHAT_GROUP,
        r"channel:[^:]|discord:([^:]+:)?guild-[^:]+:channel-[^:]+\Z": flags.CHAT_CHANNEL,
    }
    old = [kind for shape, kind in old.items() if re.match(shape, rest)]
    if rest.split(":")[0] == "agent":
        return 0
    return sum(old) | flags.CHAT_AMBIGUOUS if len(new + old) > 1 else sum(new + old)


def reference_classify(key):
    key = key.lower()
    agent, rest = reference_split(key)
    any_rest = {
        flags.MAIN: "main",
        flags.SUBAGENT: "subagent:.*",
        flags.ACP: "acp:.*",
        flags.SYNTHETIC: "(subagent|acp|acp-bridge|hook|node):.*|heartbeat|.*:heartbeat(:.*)?",
        flags.DURABLE: "[^:]+:([^:]+:)?(group|channel):.+|telegram:(direct|dm):.+:topic:[^:]+",
    }
    agent_rest = {
        flags.AGENT_KEYED: ".*",
        flags.CRON | flags.SYNTHETIC: "cron:.*",
        flags.CRON_RUN: "cron:[^:]+:run:[^:].*",
        flags.HIDDEN: "internal-session-effects:.*",
        flags.INCOGNITO: "(dashboard|subagent|internal-session-effects):incognito-[^:]+",
        flags.PEER_DM: "(?!agent:)([^:]+:){0,2}direct:[^:]+",
        flags.PROBE: "explicit:model-run-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    }
    whole = {
        flags.GLOBAL: "global",
        flags.UNKNOWN: "unknown",
        flags.GROUP_KIND: ".*:(group|channel):.*",
        flags.DURABLE: ".*:thread:.+(?<!:thread:)",
    }
    bits = reference_chat(rest)
    for text, rules in ((rest, any_rest), (rest, agent_rest if agent else {}), (key, whole)):
        for bit, pattern in rules.items():
            bits |= bit if re.fullmatch(pattern, text, re.DOTALL) else 0
    return bits


@settings(max_examples=max(1500, settings().max_examples))
@given(any_key)
@example("signal:group:signal:group:X")
@example("agent:a:matrix:group:!A:Thread:B:THREAD:$C")
@example(f"agent:a:explicit:model-run-{UUID}")
@example("agent:a:\ud83d")
def test_agrees_with_the_reference(typed):
    key = keys.normalize(typed)
    assert key == reference_normalize(typed)
    assert keys.normalize(key) == key
    assert keys.split(key) == reference_split(key)
    assert keys.classify(key) == reference_classify(key)
