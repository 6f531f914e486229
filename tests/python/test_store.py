import numpy as np
import pytest
from ranks import on_ranks

import gradwire

VALUES = np.arange(30, dtype="f4").reshape(10, 3)


@on_ranks(3)
def test_pushes_and_pulls(comm):
    with comm.store(server=comm.rank < 2, client=comm.rank > 0) as store:
        book = [row % 2 for row in range(10)]
        table = store.create("t", 10, 3, sharding=book, shard=VALUES[comm.rank :: 2])
        assert table.locate(7) == 1 and table.info.local_rows == (5 if comm.rank < 2 else 0)
        if comm.rank == 0:
            return
        table.push([9, 9], np.ones((2, 3), "f4"), "add")
        table.ipush(np.array([0], "i4"), np.ones(3, "f4"), "sgd", rate=0.5)
        store.barrier()
        expected = [[VALUES[9] + 4, VALUES[0] - 1], [VALUES[4], VALUES[4]]]
        np.testing.assert_array_equal(store["t"].pull([[9, 0], [4, 4]]), expected)
        np.testing.assert_array_equal(table.ipull([[9, 0], [4, 4]]).wait(), expected)
        assert table.pull([]).shape == (0, 3)


def test_bad_requests_fail_alone(alone):
    with alone.store() as store:
        table = store.create("t", 10, 3, values=VALUES)
        for call, error in [
            (lambda: table.pull([10]), gradwire.RowRangeError),
            (lambda: table.ipull([-1]), gradwire.RowRangeError),
            (lambda: table.pull([1.5]), TypeError),
            (lambda: table.pull([1, 2], np.zeros(3, "f4")), gradwire.InvalidArgumentError),
            (lambda: table.push([1], np.zeros(3)), gradwire.InvalidArgumentError),
            (lambda: store["other"], gradwire.NotFoundError),
            (lambda: store.create("t", 1, 1), gradwire.ExistsError),
            (lambda: store.create("u", 11, 3, values=VALUES), gradwire.InvalidArgumentError),
            (lambda: store.create("u", 11, 3, shard=VALUES), gradwire.InvalidArgumentError),
            (lambda: store.create("u", 1, 3, shard=VALUES[:0]), gradwire.InvalidArgumentError),
            (lambda: store.create("u", 3, 3, sharding=[0]), gradwire.InvalidArgumentError),
            (lambda: store.create("u", 3, 3, ">f4"), gradwire.InvalidArgumentError),
        ]:
            with pytest.raises(error):
                call()
        np.testing.assert_array_equal(table.pull(range(10)), VALUES)


@on_ranks(2)
def test_a_table_that_one_rank_refuses_fails_on_all(comm):
    with comm.store() as store:
        with pytest.raises([gradwire.InvalidArgumentError, gradwire.MismatchError][comm.rank]):
            store.create("t", 10, 3, values=VALUES.astype(["f8", "f4"][comm.rank]))
        assert store.create("t", 10, 3).info.rows == 10


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_closing_reports_a_dropped_push_that_failed(alone):
    store = alone.store()
    table = store.create("t", 10, 3, callback=lambda *_: 1 / 0)
    table.ipush([0], VALUES[0], "callback")
    table.pull([0])
    table.ipush([0], VALUES[0]).wait()
    with pytest.raises(gradwire.Error, match="callback"):
        store.close()


def test_a_saved_table_loads(alone, tmp_path):
    with alone.store() as store:
        table = store.create("t", 100, 4, np.float64, uniform=(2, 3), seed=1, adagrad=True)
        table.save(tmp_path / "t")
        info = gradwire.describe_table_file(tmp_path / "t")
        other = store.create("u", info.rows, info.width, info.dtype, sharding="hash")
        other.load(tmp_path / "t")
        rows = other.pull(range(100))
        assert info.adagrad and 2 <= rows.min() < rows.max() <= 3
        np.testing.assert_array_equal(rows, table.pull(range(100)))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@on_ranks(2)
def test_a_callback_updates_rows_and_cannot_call_gradwire(comm):
    droppable = [comm.gossip(VALUES)]

    def keep_the_larger(id, row, values, rate):
        droppable.clear()
        if id == 9:
            comm.counter("frames_sent")
        np.maximum(row, rate * values, out=row)

    with comm.store(server=comm.rank == 0, client=comm.rank == 1) as store:
        table = store.create("t", 10, 3, values=VALUES, callback=keep_the_larger)
        if comm.rank == 1:
            table.push([1], np.full(3, 2, "f4"), "callback", rate=2)
            assert table.pull(1).tolist() == [4, 4, 5]
            with pytest.raises(gradwire.Error):
                table.push([9], VALUES[0], "callback")
            np.testing.assert_array_equal(table.pull(9), VALUES[9])
