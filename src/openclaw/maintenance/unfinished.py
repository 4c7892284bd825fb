"""Records that a long job has begun, so that one which a crash has cut short can be told."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec
from msgspec import Struct

from openclaw import clock
from openclaw.store.contract import Store

_STATE = "unfinished job"


class UnfinishedJob(Struct, rename="camel"):
    job: Literal["cleanup", "restore"]
    began_at: int


def unfinished_job(store: Store) -> UnfinishedJob | None:
    return msgspec.json.decode(store.state(_STATE) or b"null", type=UnfinishedJob | None)


@contextmanager
def recording(
    store: Store, job: Literal["cleanup", "restore"], *, has_work: bool = True
) -> Iterator[None]:
    """The record stays if the job fails too, until a job of either kind has finished."""
    if has_work:
        store.set_state(_STATE, msgspec.json.encode(UnfinishedJob(job, clock.now_ms())))
    yield
    if store.state(_STATE):
        store.set_state(_STATE, None)
