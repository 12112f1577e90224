"""Pipelines, on the package's public API. They mirror <sakia/stream.hpp>; see
docs/python-pipelines.md."""
