"""Picking engine records out of arrays. numpy would copy them field by field, many times slower."""

import numpy as np

from skyjo_env.engine.state import TABLE, Array
from skyjo_env.jit import assign, kernel


def take(records: Array, rows: Array) -> Array:
    whole = np.ascontiguousarray(records).view(f"V{records.itemsize}")
    return whole[rows].view(records.dtype)


def tables_at(records: Array, rows: Array) -> Array:
    """The field `table` of these records."""
    tables = np.empty(len(rows), TABLE)
    _copy_tables(records, rows, tables)
    return tables


@kernel
def _copy_tables(records: Array, rows: Array, tables: Array) -> None:
    for index in range(len(rows)):
        assign(tables[index], records[rows[index]].table)
