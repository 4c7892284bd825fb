import multiprocessing
import uuid

from _fastcore.ids import new_id


def test_ids_are_distinct_version_4_uuids():
    ids = [new_id() for _ in range(2000)]
    assert len(set(ids)) == len(ids)
    assert all(str(uuid.UUID(each, version=4)) == each for each in ids)


def test_a_forked_process_makes_other_ids():
    new_id()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(new_id) != new_id()
