"""Draws docs/dashboard.png from invented sessions. `scripts/screenshot` runs it."""

import sys
import tempfile
from pathlib import Path

from tests.serving import serving
from tests.support import Site
from tests.ui.browsing import DESKTOP, chromium, sign_in_link
from tests.ui.seeding import said, seed, session, talk, tool_use

MINUTE = 1 / 1440
CONFIG = {
    "models": {
        "providers": {
            "local": {
                "models": [{"id": "large-128k", "contextWindow": 128_000}, {"id": "small-32k", "contextWindow": 32_000}],
            }
        }
    },
    "agents": {"defaults": {"model": "local/large-128k"}, "list": [{"id": "main", "default": True}, {"id": "ops", "model": "local/small-32k"}]},
    "session": {"maintenance": {"mode": "warn"}},
}  # fmt: skip
ANSWER = """\
The backup slowed down on the night that the photo archive moved into `/srv/data`.

| Night | Files | Took |
| --- | --- | --- |
| Monday | 41,200 | 6 min |
| Tuesday | 918,400 | 52 min |

Most of the new files are **thumbnails**, which can be made again. Leave them out:

```sh
backup run /srv/data --exclude '**/thumbnails'
```"""
STORY = [
    *talk("Set up a nightly backup of the file server.", "It runs at 02:00 and keeps 30 days."),
    {"type": "compaction", "summary": "A nightly backup runs at 02:00.", "firstKeptEntryId": "e1"},
    said("user", "The nightly backup takes almost an hour now. What changed?"),
    *tool_use("sessions_search", {"query": "backup finished", "limit": 5}, "5 results"),
    *tool_use("sessions_history", {"sessionKey": "agent:ops:cron:backup"}, "14 messages"),
    said("assistant", ANSWER, model="large-128k"),
]
# The agent, the rest of the key, the label, the age in minutes, the tokens, and the last words.
OTHERS = [
    ("main", "main", None, 25, 61_000, "Two things are due today: the invoice and the seed order."),
    ("main", "dashboard:release", "Release checklist", 900, 23_000, "Only the changelog is left."),
    ("ops", "cron:disk", "Cron: disk report", 12, 4100, "All volumes are below 70%."),
    ("main", "telegram:group:-1002", "Garden club", 48, 108_000, "Sow the beans after the last frost."),
    ("main", "signal:direct:4471", "यात्रा की योजना", 130, 17_500, "सुबह की ट्रेन सबसे तेज़ है।"),
    ("ops", "slack:channel:c042", "Alerts", 200, 19_000, "The certificate was renewed."),
    ("main", "dashboard:notes", "会议纪要", 420, 35_000, "下周一之前完成备份方案。"),
    ("main", "whatsapp:direct:9902", "وصفة الخبز", 1500, 8800, "اترك العجين يرتاح لمدة ساعة."),
    ("main", "dashboard:query", "Slow report query", 3100, 74_000, "An index on the date brings it to 40 ms."),
    ("ops", "cron:backup", "Cron: nightly backup", 4400, 2600, "The backup finished in 52 minutes."),
    ("main", "discord:channel:771", "Book club", 7300, 45_000, "The next meeting is on the 14th."),
    ("main", "dashboard:bike", "Bicycle gears", 12_000, 6100, "A quarter turn of the barrel should do."),
]  # fmt: skip


def furnish(site):
    site.configure(**CONFIG)
    seed(site, [session("dashboard:backup", STORY, 2 * MINUTE, label="Slow nightly backup", totalTokens=47_300)])  # fmt: skip
    for agent, rest, label, minutes, tokens, words in OTHERS:
        fields = {"label": label, "totalTokens": tokens, "pinnedAt": 1 if "release" in rest else None}  # fmt: skip
        events = talk("What is new?", words)
        seed(site, [session(rest, events, minutes * MINUTE, agent, **fields)], agent)


def main(picture):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        site = Site(Path(folder, "state"))
        furnish(site)
        with serving(site) as gateway:
            page = browser.new_page(**DESKTOP)
            page.goto(sign_in_link(gateway))
            page.get_by_role("table").get_by_role("link", name="Slow nightly backup").click()
            page.get_by_text("thumbnails", exact=True).wait_for()
            page.get_by_label("Message", exact=True).blur()
            page.mouse.move(0, 0)
            page.screenshot(path=picture)


if __name__ == "__main__":
    main(sys.argv[1])
