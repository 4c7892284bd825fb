from openclaw.engine.draft import SessionDraft
from openclaw.store import history


def test_messages_in_bulk_continue_the_conversation_from_any_iterable():
    draft = SessionDraft.new("agent:main:a", 1)
    draft.add_messages(iter(()))
    assert draft.lines == ()
    draft.add_messages({"role": "user", "content": n} for n in (0, 1))
    draft.add_message({"role": "user", "content": 2})
    draft.add_messages([{"role": "user", "content": 3}])
    said = [event.parsed_message()["content"] for event in history.conversation(draft.events())]
    assert (said, draft.messages) == ([3, 2, 1, 0], 4)
