"""What a turn has produced, and how much of that the store has."""

from typing import Any

from openclaw import clock
from openclaw.agent.model.completion import Completion
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.run import Run
from openclaw.agent.trajectory import Trajectory
from openclaw.engine import messages
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.errors import NotFoundError
from openclaw.sessions.entry import ActiveRun
from openclaw.sessions.token_usage import Tokens, usage_field

Message = dict[str, Any]


class TurnRecord:
    def __init__(self, run: Run, rules: Rules, session_id: str) -> None:
        self.run, self.session_id, self._prices = run, session_id, rules.models.prices
        self.messages: list[Message] = []
        self.side_usage: list[dict[str, Any]] = []  # of the calls that leave no message
        self.model, self.window = ("", ""), 0
        self.tokens: Tokens = (0, 0, 0, 0)  # of the latest answer
        ids = {"traceId": session_id, "sessionId": session_id, "sessionKey": run.key}
        about = ids | {"runId": run.id, "workspaceDir": rules.workspace(run.request.agent_id).path}
        is_kept = rules.keeps_trajectories and not run.writer.is_incognito
        self.trajectory = Trajectory(about, is_kept=is_kept)
        self._saved = 0

    @property
    def unsaved(self) -> list[Message]:
        return self.messages[self._saved :]

    def own_draft(self, batch: WriteBatch) -> SessionDraft | None:
        """The session's draft, or None if it was reset or deleted, or its run was ended as lost."""
        draft = batch.find(self.run.key)
        if not (draft and draft.entry.session_id == self.session_id):
            return None
        own = ActiveRun(batch.gateway_id, self.run.id) if batch.gateway_id else None
        return draft if draft.is_running and draft.entry.active_run == own else None

    def store(self, batch: WriteBatch, added: list[Message]) -> SessionDraft | None:
        """Store messages where the turn began, even if a reset has ended that generation."""
        if draft := self.own_draft(batch):
            for message in added:
                draft.add_message(message)
        elif added:
            batch.add_to_ended(self.run.key, self.session_id, added)
        return draft

    async def save(self) -> None:
        """Store the messages so far. A write goes on even if the turn is stopped meanwhile."""
        before, added, self._saved = self._saved, self.unsaved, len(self.messages)
        try:
            is_ours = await self.run.writer.write(
                lambda b: bool(self.store(b, added)), self.run.key
            )
        except Exception:
            self._saved = before
            raise
        if not is_ours:
            raise NotFoundError("the session has ended")

    def add_answer(self, endpoint: Endpoint, completion: Completion, stop_reason: str) -> Message:
        self.model, self.tokens = endpoint.model, completion.tokens
        usage = usage_field(self.tokens, self._prices.get(self.model))
        message = messages.assistant("", clock.now_ms(), self.model, usage, stop_reason)
        message |= {"api": endpoint.api, "content": completion.content}
        self.messages.append(message)
        self.trajectory.note("model.completed", usage=usage, assistantTexts=[completion.text])
        return message

    def add_side_call(self, endpoint: Endpoint, completion: Completion) -> None:
        if any(completion.tokens):
            usage = usage_field(completion.tokens, self._prices.get(endpoint.model))
            provider, model = endpoint.model
            self.side_usage.append({"provider": provider, "model": model, "usage": usage})
