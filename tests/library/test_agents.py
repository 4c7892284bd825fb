import asyncio
import copy
import json
import subprocess
import sys
import threading
from unittest import mock

import agents
import openai
import pytest
from agents.memory import Session

import openclaw
from openclaw.engine.batch import WriteBatch
from openclaw.library.agents import OpenClawSession
from tests.model import running_model
from tests.serving import eventually, serving

agents.set_tracing_disabled(True)

ANSWER = {"type": "output_text", "text": "It is sunny", "annotations": []}
ITEMS = [
    {"role": "developer", "content": "Be brief"},
    {"content": "Weather in Lisbon?", "role": "user"},
    {"role": "user", "content": [{"type": "input_text", "text": "And Porto"}]},
    {"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}, {"type": "input_text", "text": "a photo"}]},
    {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "pondering"}]},
    {"type": "function_call", "call_id": "c", "name": "forecast", "arguments": '{"city": "Faro"}'},
    {"type": "function_call", "call_id": "d", "name": "forecast", "arguments": "{cut"},
    {"type": "function_call_output", "call_id": "c", "output": "24 degrees"},
    {"type": "web_search_call", "id": "w", "status": "completed"},
    {"role": "user", "content": "with more", "type": "message", "agentsItem": True},
    {"role": "user", "content": [{"type": "text", "text": "not the SDK's part"}]},
    {"role": "user", "content": "half an emoji \ud83d"},
    {"type": "odd", "score": float("nan"), "big": 10**30, "small": 1e-7},
    {"role": ["odd"], "content": None},
    {},
    {"id": "m", "content": [ANSWER], "role": "assistant", "status": "completed", "type": "message"},
]  # fmt: skip


def run(awaitable):
    return asyncio.run(awaitable)


def numbered(*numbers):
    return [{"role": "user", "content": f"item{n}"} for n in numbers]


@pytest.fixture
def session(sessions):
    return OpenClawSession("chat", sessions)


@pytest.mark.parametrize("batch", [1, len(ITEMS)])
def test_items_come_back_exactly(session, batch):
    given = copy.deepcopy(ITEMS)
    for start in range(0, len(given), batch):
        run(session.add_items(given[start : start + batch]))
    assert json.dumps(run(session.get_items())) == json.dumps(given) == json.dumps(ITEMS)
    popped = [run(session.pop_item()) for _ in ITEMS]
    assert json.dumps(popped[::-1]) == json.dumps(ITEMS)
    assert run(session.pop_item()) is None


def test_their_text_is_searchable_and_readable(site, sessions, session):
    run(session.add_items(ITEMS))
    for word in ("lisbon", "porto", "photo", "sunny", "emoji"):
        assert [hit.session_key for hit in sessions.search(word)] == ["agent:main:sdk:chat"]
    assert sessions.search("pondering") == sessions.search("degrees") == []
    shown = site.ok("sessions", "show", "sdk:chat").out
    for text in ("And Porto", '[calls forecast {"city":"Faro"}]', "24 degrees", "It is sunny"):
        assert text in shown


def test_it_behaves_like_the_sdks_own_session(sessions):
    async def steps(session):
        seen = [await session.get_items(), await session.pop_item(), await session.clear_session()]
        await session.add_items([])
        await session.add_items(numbered(*range(300)))
        seen += [await session.get_items(limit) for limit in (None, 0, 1, 250, 10**6)]
        seen += [await session.pop_item(), await session.pop_item(), await session.get_items()]
        await session.add_items(numbered(1000))
        seen += [await session.get_items(400), await session.clear_session()]
        seen += [await session.get_items(), await session.pop_item()]
        await session.add_items(numbered(1))
        await session.pop_item()
        await session.add_items(numbered(2))
        return [*seen, await session.get_items()]

    for name, settings in [("a", None), ("b", {"limit": 3}), ("c", agents.SessionSettings(260))]:
        ours = OpenClawSession(name, sessions, session_settings=settings)
        theirs = agents.SQLiteSession(name, session_settings=settings)
        assert isinstance(ours, Session)
        assert run(steps(ours)) == run(steps(theirs))
        assert run(ours.get_items(-1)) == []
        theirs.close()


def test_pop_and_clear_destroy_nothing(site, sessions, session):
    run(session.add_items(numbered(1, 2)))
    assert sessions.search("item2")
    run(session.pop_item())
    assert sessions.search("item2") == []
    assert "item2" not in site.ok("sessions", "show", "sdk:chat").out
    run(session.clear_session())
    assert sessions.history(session.address, generation=1) == numbered(1)
    assert b"item2" in b"".join(site.export("sdk:chat", "--generation", 1))


def test_no_two_ids_share_a_session(sessions):
    names = ["Ab", "ab", "%41b", " ab", "main", "", "agent:main:main", "a:thread:b", "é", "\ud83d"]
    for number, name in enumerate(names):
        run(OpenClawSession(name, sessions).add_items(numbered(number)))
    for number, name in enumerate(names):
        assert run(OpenClawSession(name, sessions).get_items()) == numbered(number)
    assert sessions.history("main") == []


@pytest.mark.parametrize("bad", ["text", {"role": "user", "content": b"bytes"}])
def test_one_bad_item_keeps_all_out(session, bad):
    with pytest.raises(openclaw.InvalidInputError, match="item"):
        run(session.add_items([*numbered(1), bad]))
    assert run(session.get_items()) == []


def test_a_cancelled_write_has_ended_when_the_caller_hears_of_it(session):
    flush, started, go = WriteBatch.flush, threading.Event(), threading.Event()

    def slow(work):
        started.set()
        go.wait(20)
        flush(work)

    async def cancel():
        task = asyncio.create_task(session.add_items(numbered(1)))
        await asyncio.to_thread(started.wait, 20)
        task.cancel()
        assert not (await asyncio.wait([task], timeout=0.02))[0]
        go.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await session.get_items()

    with mock.patch.object(WriteBatch, "flush", slow):
        assert run(cancel()) == numbered(1)


def test_concurrent_runs_lose_nothing_and_closing_ends_the_thread(sessions):
    async def add_all():
        many = [OpenClawSession(f"chat{n % 5}", sessions) for n in range(100)]
        await asyncio.gather(*(each.add_items(numbered(n)) for n, each in enumerate(many)))
        return many[0], await asyncio.gather(*(each.get_items() for each in many[:5]))

    threads = set(threading.enumerate())
    session, found = run(add_all())
    assert found == [numbered(*range(n, 100, 5)) for n in range(5)]
    sessions.close()
    eventually(lambda: set(threading.enumerate()) <= threads)
    for call in (session.get_items(), session.add_items(numbered(1))):
        with pytest.raises(openclaw.InvalidInputError, match="closed"):
            run(call)


def test_of_other_messages_it_gives_what_was_said(sessions):
    call = {"type": "toolCall", "id": "c", "name": "look", "arguments": {}}
    sessions.append(
        "main",
        {"role": "user", "content": "question", "timestamp": 1},
        {"role": "assistant", "content": [call]},
        {"role": "toolResult", "content": "found"},
        {"role": "assistant", "content": [{"type": "text", "text": "answer"}], "model": "one"},
    )
    session = OpenClawSession(sessions.address("main"), sessions)
    said = [{"role": "user", "content": "question"}, {"role": "assistant", "content": "answer"}]
    assert run(session.get_items()) == run(session.get_items(2)) == said


def complete(handler, messages):
    last = messages[-1]
    message = {"role": "assistant", "content": f"re: {last['content']}"}
    if last["content"] == "weather?":
        function = {"name": "forecast", "arguments": '{"city": "Faro"}'}
        calls = [{"id": "call1", "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    body = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "one",
        "choices": [choice],
    }
    handler.begin(Content_Type="application/json")
    handler.wfile.write(json.dumps(body).encode())


async def converse(model, session, *questions, **config):
    @agents.function_tool
    def forecast(city: str) -> str:
        return f"sun in {city}"

    async with openai.AsyncOpenAI(
        base_url=f"http://127.0.0.1:{model.server_port}/v1",
        api_key="none",
        http_client=openai.DefaultAsyncHttpxClient(trust_env=False),
    ) as client:
        chat = agents.OpenAIChatCompletionsModel("one", client)
        agent = agents.Agent("assistant", model=chat, tools=[forecast])
        settings = agents.RunConfig(tracing_disabled=True, **config)
        for question in questions:
            await agents.Runner.run(agent, question, session=session, run_config=settings)
    return await session.get_items()


def test_a_real_run_sends_and_keeps_what_it_does_with_the_sdks_own_session(sessions, session):
    theirs = agents.SQLiteSession("chat")
    with running_model() as model:
        model.answer = complete
        kept = [run(converse(model, each, "weather?", "thanks")) for each in (session, theirs)]
        theirs.close()
        assert kept[0] == kept[1]
        assert model.requests[:3] == model.requests[3:]
        roles = [message["role"] for message in model.requests[2]]
        assert roles == ["user", "assistant", "tool", "assistant", "user"]
        run(converse(model, session, "bye", session_settings=agents.SessionSettings(limit=1)))
        assert [each["content"] for each in model.requests[-1]] == ["re: thanks", "bye"]
    assert sessions.search("sun faro")[0].role == "assistant"


def test_a_gateway_goes_on_with_the_conversation_and_the_sdk_waits_for_its_turn(site):
    with running_model() as model:
        site.configure(**model.config())
        with openclaw.open(site.state) as sessions, serving(site) as gateway:
            session = OpenClawSession("chat", sessions)
            model.answer = complete
            items = run(converse(model, session, "weather?"))
            model.answer = model.echo
            gateway.connect().call("chat.send", sessionKey="sdk:chat", message="hold", idempotencyKey="1")  # fmt: skip
            eventually(lambda: "hold" in model.last_prompt())
            assert "re: sun in Faro" in model.last_prompt()
            for write in (session.add_items(numbered(1)), session.pop_item(), session.clear_session()):  # fmt: skip
                with pytest.raises(openclaw.BusyError):
                    run(write)
            model.go.set()
            eventually(lambda: not sessions.get("sdk:chat").is_running)
            turn = [{"role": "user", "content": "hold"}, {"role": "assistant", "content": "half"}]
            assert run(session.get_items()) == items + turn


def test_without_the_sdk_the_import_names_the_extra():
    program = "import sys; sys.modules['agents'] = None; import openclaw.library.agents"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, check=False, text=True
    )
    assert "extra `agents`" in done.stderr.splitlines()[-1]
