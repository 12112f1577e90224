"""A long request goes on exactly from the deltas that a worker has sent to its coordinator."""

from cluster_case import ClusterCase, figures_of, insist
from cluster_support import Cluster
from steps_case import StepsCase
from support import APPS

PASSING = {
    "sakia.toml": """
        name = "steps"
        source = "app.py"
        entry = "step"
        functions.step = { sends = ["steps"], side_effects = true }
        triggers = [{ bucket = "steps", kind = "immediate", run = "step" }]
    """,
    "app.py": """
        import pathlib, time, sakia

        @sakia.function
        def step(ctx):
            number = int(ctx.input().key() or 0)
            gate = pathlib.Path(ctx.param("folder"), str(number))
            while gate.with_suffix(".closed").exists():
                gate.with_suffix(".reached").touch()
                time.sleep(0.01)
            if number < int(ctx.param("steps")):
                ctx.send("steps", ctx.input() if number else bytes(30_000), key=str(number + 1))
    """,
}


class Checkpoints(ClusterCase, StepsCase):
    def test_a_chain_outlives_its_worker_and_its_coordinator(self):
        roles = ["gateway coordinator"] * 2 + ["worker"] * 2
        cluster = self.enterContext(Cluster(roles, shared=self.folder))
        cluster.nodes[0].deploy("steps", APPS / "steps")
        coordinator = cluster.owner_of("steps")
        gateway = next(node for node in cluster.nodes[:2] if node is not coordinator)
        workers = cluster.nodes[2:]

        def hosts():
            return [each for each in workers if figures_of(each)["cluster"]["guest_requests"]]

        # A request that starts before any worker has the app stays on the coordinator.
        gateway.result(self.submit(gateway, "gather")).expect(200)
        self.close(40, 90)
        request = self.submit(gateway, "chain", 120, held=200)
        self.await_step(40)
        (host,) = hosts()
        host.kill()
        self.open(40)
        self.await_step(90)
        self.assertEqual(figures_of(coordinator)["cluster"]["resumptions"], 1)
        coordinator.kill()
        self.open(90)
        self.assert_each_counted_once(insist(lambda: gateway.result(request)), 120, held=200)

    def test_copies_of_a_payload_that_a_worker_passes_on_do_not_pile_up(self):
        cluster = self.enterContext(Cluster(["gateway coordinator", "worker"], shared=self.folder))
        coordinator, worker = cluster.nodes
        coordinator.deploy("steps", PASSING)
        coordinator.result(self.submit(coordinator, "step")).expect(200)
        self.close(60)
        request = self.submit(coordinator, "step", 61)
        self.await_step(60)
        self.assertEqual(figures_of(worker)["cluster"]["guest_requests"], 1)
        stored = cluster.postgres.sql("SELECT sum(length(value)) FROM sakia.rows")
        self.assertIn(int(stored) // 30_000, range(1, 10))
        self.open(60)
        coordinator.result(request).expect(200)
