"""DGL's KVServer and KVClient. Here every rank is both.

gradwire run -n 4 -- python dgl_store.py
"""

import numpy as np

import gradwire

ROWS_EACH, WIDTH = 2, 3

with gradwire.open() as comm, comm.store() as store:
    book = np.repeat(np.arange(comm.size), ROWS_EACH)
    table = store.create("entities", len(book), WIDTH, sharding=book)

    own_rows = np.flatnonzero(book == comm.rank)
    table.push(own_rows, np.full((ROWS_EACH, WIDTH), comm.rank + 1, np.float32))
    store.barrier()
    table.push([0], np.full((1, WIDTH), 10, np.float32), update="add")
    store.barrier()

    if comm.rank == 0:
        print("first column", *table.pull(np.arange(len(book)))[:, 0].astype(int))
