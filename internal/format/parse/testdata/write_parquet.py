"""Writes the Parquet files of this folder with pyarrow: python3 write_parquet.py"""
import datetime as dt
import decimal

import pyarrow as pa
import pyarrow.parquet as pq

ten = dt.datetime(2024, 3, 14, 10)
ten_ns = 1710410400_000000000

pq.write_table(pa.table({
    "device": pa.array(["a", "b"]).dictionary_encode(),
    "time": pa.array([ten_ns + 1, ten_ns], pa.timestamp("ns", "Europe/Berlin")),
    "f32": pa.array([21.53, float("nan")], pa.float32()),
    "f64": [1.234, 1e300],
    "i8": pa.array([-3, None], pa.int8()),
    "u32": pa.array([2**32 - 1, None], pa.uint32()),
    "u64": pa.array([2**64 - 1, None], pa.uint64()),
    "dec": pa.array([decimal.Decimal("-12.50"), None], pa.decimal128(20, 2)),
    "on": [True, None],
    "fw": ["1.10", "n/a"],
    "none": [None, None],
    "gps": [{"lat": 1.5}, None],
    "phases": [[1.5, None, 3], []],
    "tags": pa.array([[("site", "north")], None], pa.map_(pa.string(), pa.string())),
}), "types.parquet", compression="zstd", row_group_size=1, store_schema=False)

pq.write_table(pa.table({"sensor_id": [7], "timestamp": [ten], "v": [1.0], "grid": [[[1, 2]]]}),
               "spark.parquet", use_deprecated_int96_timestamps=True, version="1.0", store_schema=False)

pq.write_table(pa.table({"device": ["a"], "date": [ten.date()], "time": [ten.time()], "metric": ["temp"], "value": [21.5]}),
               "long.parquet", compression="gzip", data_page_version="2.0", store_schema=False)

pq.write_table(pa.table({
    "device": ["'a"] * 3,
    "metric": ["fw", "t", "n"],
    "ts": pa.array([ten_ns] * 3, pa.timestamp("ns", "UTC")),
    "value": [None, -2.5, 1.234],
    "text": ["1.10", "-2.50", ""],
    "tags": pa.array([[("k", "1")], [], []], pa.map_(pa.string(), pa.string())),
}), "export.parquet", store_schema=False)
