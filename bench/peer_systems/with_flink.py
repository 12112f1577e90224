"""Runs Nexmark's queries in Flink SQL, all in one JVM, so that it stays warm. See bench/nexmark.py.

Each line of standard input is a job, as JSON. For a job that ends, it prints the seconds from the
submission to the end. One that follows its folder prints 0 once it runs, and ends with the input.
No Python code runs within a job.
"""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

pyflink = importlib.import_module("pyflink.table")

# As the manual's pages on performance tuning and on state back ends advise for state that fits in
# memory. The Nexmark suite takes a checkpoint every three minutes.
SETTINGS = {
    "parallelism.default": str(len(os.sched_getaffinity(0))),
    "taskmanager.memory.managed.size": "1gb",
    "taskmanager.memory.network.min": "256mb",
    "taskmanager.memory.network.max": "256mb",
    "state.backend.type": "hashmap",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.interval": "10s",
    "pipeline.object-reuse": "true",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.agg-phase-strategy": "TWO_PHASE",
    "table.local-time-zone": "UTC",
    "restart-strategy.type": "none",
}
# A file sink shows its results at a checkpoint. Files are read in turn, since they come in order.
FOR_LATENCY = {
    "parallelism.default": "1",
    "execution.checkpointing.interval": "100ms",
    "pipeline.auto-watermark-interval": "20ms",
    "table.exec.mini-batch.enabled": "false",
}
COLUMNS = {
    "STRING": ["kind", "extra", "name", "city", "state"],
    "BIGINT": ["date_time", "id", "seller", "category", "expires", "auction", "bidder", "price"],
}


def files(path: str, kind: str, schema: Any, options: dict[str, str]) -> Any:
    table = pyflink.TableDescriptor.for_connector("filesystem").schema(schema).format(kind)
    for key, value in (options | {"path": path}).items():
        table.option(key, value)
    return table.build()


def events(folder: str, follows: bool) -> Any:
    schema = pyflink.Schema.new_builder()
    for kind, names in COLUMNS.items():
        for name in names:
            schema.column(name, kind)
    schema.column_by_expression("ts", "TO_TIMESTAMP_LTZ(date_time, 3)")
    schema.watermark("ts", "ts - INTERVAL '4' SECOND")
    options = {"source.monitor-interval": "20ms"} if follows else {}
    return files(folder, "json", schema.build(), options)


def submit(job: dict[str, Any]) -> Any:
    settings = pyflink.EnvironmentSettings.in_streaming_mode()
    tables = pyflink.TableEnvironment.create(settings)
    for key, value in (SETTINGS | (FOR_LATENCY if job["follows"] else {})).items():
        tables.get_config().set(key, value)
    tables.get_config().set("execution.checkpointing.dir", Path(job["checkpoints"]).as_uri())
    tables.create_temporary_table("event", events(job["events"], job["follows"]))
    for statement in Path(__file__).with_name("nexmark_flink.sql").read_text().split(";")[:-1]:
        tables.execute_sql(statement)
    result = tables.from_path(job["query"])
    schema = pyflink.Schema.new_builder().from_resolved_schema(result.get_resolved_schema()).build()
    options = {"csv.disable-quote-character": "true"}
    if job["follows"]:
        options["sink.rolling-policy.rollover-interval"] = "1ms"
    return result.execute_insert(files(job["output"], "csv", schema, options))


def main() -> None:
    following = []
    for line in sys.stdin:
        job = json.loads(line)
        running = submit(job)
        started = time.perf_counter()
        if job["follows"]:
            following.append(running)
            while running.get_job_client().get_job_status().result().name != "RUNNING":
                time.sleep(0.05)
            print(0, flush=True)
        else:
            running.wait()
            print(time.perf_counter() - started, flush=True)
    for running in following:
        running.get_job_client().cancel().result()


if __name__ == "__main__":
    main()
