#!/usr/bin/env python3
"""Writes what each query must give for a file of events, by DuckDB: FOLDER/q0.csv and so on."""

import argparse
import importlib
from pathlib import Path

QUERIES = ["q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--query", action="append", choices=QUERIES, help="default: all")
    options = parser.parse_args()

    database = importlib.import_module("duckdb").connect()
    database.execute("SET VARIABLE events = ?", [str(options.events)])
    database.execute(Path(__file__).with_name("queries.sql").read_text())
    options.folder.mkdir(parents=True, exist_ok=True)
    for query in options.query or QUERIES:
        database.view(query).write_csv(str(options.folder / f"{query}.csv"), header=False)


if __name__ == "__main__":
    main()
