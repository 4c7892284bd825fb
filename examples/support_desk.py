"""A chat history of your own, on openclaw's store.

Usage: python examples/support_desk.py STATE_DIR
"""

import sys

import openclaw

CHATS = [
    ("telegram", "1001", "My parcel to Lisbon is late.", "It arrives on Friday."),
    ("telegram", "1002", "Can I change my address?", "Yes, until it ships."),
]


def main(state_dir: str) -> None:
    with openclaw.open(state_dir) as sessions:
        for channel, sender, question, answer in CHATS:
            # Each sender gets a conversation of their own, by the rules of openclaw.json.
            sessions.append(
                sessions.route(channel, sender),
                {"role": "user", "content": question},
                {"role": "assistant", "content": answer},
            )

        hit = sessions.search("lisbon parcel")[0]
        print(f"Found in {hit.session_key}:")
        for message in sessions.history(hit.session_key, limit=2):
            print(f"  {message['role']}: {message['content']}")

        sessions.reset(hit.session_key)
        now, before = (sessions.history(hit.session_key, generation=n) for n in (0, 1))
        print(f"After a reset: {len(now)} messages, and {len(before)} in the generation before.")

        summary = sessions.cleanup(dry_run=True)
        print(f"A cleanup would keep {summary.after_count} of {len(sessions.list())} sessions.")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(sys.argv[1])
