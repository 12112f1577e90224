from collections.abc import Iterable, Mapping
from typing import Self

from sakia import Object
from sakia._durations import Duration
from sakia._stream.graph import Edge, Graph, Step, Timing, label_of
from sakia._stream.layout import Layout
from sakia._stream.results import Rejected
from sakia._stream.streams import Stream
from sakia._workflow import Workflow

USUAL_ENTRY = "ingest"


class Pipeline:
    """Builds a `Workflow` from streams. Keep it in a variable at the top level of the file that the
    manifest names as its `workflow`.

    Each window divides its keys among `groups`. Each group can use a core, and costs an object for
    each batch of events. Raise `version` when stored aggregates or events change their meaning:
    windows then refuse what an older version has left in them. `timeout` is that of each attempt of
    its functions. With `rerun`, a second attempt of the steps between `lines` and the first window
    starts after so long.
    """

    __module__ = "sakia"

    def __init__(
        self,
        name: str,
        *,
        groups: int = 8,
        version: int = 0,
        timeout: Duration | None = None,
        rerun: Duration | None = None,
    ) -> None:
        self.name = name
        self._graph = Graph(groups)
        self._version = version
        self._timeout = timeout
        self._rerun = rerun
        self._workflow: Workflow | None = None

    def lines(self, entry: str = USUAL_ENTRY) -> Stream[str]:
        """The lines of the inputs of the function `entry`, without their ends, and without blank
        ones. Inputs are read as `Context.read_text` does. The first such function is the app's
        entry."""
        return Stream(self._input("lines", entry))

    def messages(self, entry: str = USUAL_ENTRY) -> Stream[Object]:
        """Each input of the function `entry` as it is, such as a message from Kafka."""
        return Stream(self._input("messages", entry))

    def source(self, kind: str, *, entry: str = USUAL_ENTRY, **settings: object) -> Self:
        """Adds a source that runs `entry`, as in `source("file", path="bids.jsonl")`."""
        self._graph.sources.append((kind, entry, settings))
        return self

    def rejected(self) -> Stream[Rejected]:
        """The records on which a step has raised an exception, about once a second. Unless a step
        takes them, they are shown in the error of a request of their own."""
        return Stream(self._input("rejected", "rejects"))

    def workflow(
        self,
        *,
        entry: str | None = None,
        env: Mapping[str, str] | None = None,
        max_invocations: int | None = None,
        secrets: str | Iterable[str] = (),
        calls: str | Iterable[str] = (),
    ) -> Workflow:
        """Ends the pipeline, and gives its workflow, to which you may add more. Raises `UsageError`
        if the steps make no pipeline."""
        flow = Workflow(
            self.name,
            entry=entry,
            env=env,
            max_invocations=max_invocations,
            secrets=secrets,
            calls=calls,
        )
        Layout(self._graph, flow, self._timeout).add_all(self._version, self._rerun)
        self._workflow = flow
        self._graph.is_ended = True
        return flow

    def __sakia_workflow__(self) -> Workflow:
        return self._workflow or self.workflow()

    def _input(self, kind: str, name: str) -> Edge:
        steps, timing = self._graph.steps, Timing(follows_rejects=kind == "rejected")
        step = next((step for step in steps if (step.kind, step.name) == (kind, name)), None)
        if step is None:
            step = self._graph.add(Step(kind, label_of(kind), name, name=name, timing=timing))
        return Edge(self._graph, step, timing)
