"""No acknowledged transfer is lost or doubled, whichever disk or node is lost."""

import copy

from bank_audit import audit
from bank_clients import Bank
from replicated_cluster import ReplicatedCluster
from support import TestCase


class BankTest(TestCase):
    def test_transfers_count_once_through_the_loss_of_disks_and_nodes(self):
        cluster = self.enterContext(ReplicatedCluster("--executors", 2))
        bank = self.enterContext(Bank(cluster.nodes))

        with bank.recovering("the primary is lost while a standby is behind"):
            ahead = cluster.standbys[1]
            cluster.strand_a_standby()
            cluster.lose_the_primary()
        self.assertIs(cluster.postgres, ahead)
        cluster.replace_the_lost_disk()

        owner = cluster.owner_of("bank")
        with bank.recovering("the coordinator freezes"), cluster.frozen(owner):
            cluster.await_takeover("bank", owner)
        cluster.await_members(*cluster.nodes)

        with bank.recovering("the primary and the coordinator are lost during a commit"):
            owner = cluster.owner_of("bank")
            cluster.strand_a_commit()
            owner.kill()
            cluster.lose_the_primary()
            cluster.await_takeover("bank", owner)
        cluster.replace_the_lost_disk()
        owner.start()

        # This time the coordinator lives, and must find out that its commit is gone.
        with bank.recovering("the primary is lost during a commit"):
            cluster.strand_a_commit()
            cluster.lose_the_primary()

        with bank.recovering("the coordinator is killed"):
            owner = cluster.owner_of("bank")
            owner.kill()
            cluster.await_takeover("bank", owner)

        bank.close()
        self.assertGreater(bank.repeated, 0)
        print(bank.summary(), bank.recoveries)
        self.assert_the_audit_finds_a_loss(bank)
        self.assert_the_audit_finds_a_double(bank)

    def assert_the_audit_finds_a_loss(self, bank):
        """The books go back by one transfer, and still add up, as after a failover that lost it."""
        books = copy.deepcopy(bank.books())
        payer = books["account/a"]
        payer["lines"] -= 1
        line = books.pop(f"line/a/{payer['lines']}")
        payer["balance"] += line["paid"]
        books[f"account/{line['payee']}"]["balance"] -= line["paid"]
        self.assertIn(f"{line['id']} is lost", audit(books, bank.orders, bank.receipts)[0])

    def assert_the_audit_finds_a_double(self, bank):
        bank.insist(lambda: bank.send("transfer-0", key="another key"))
        with self.assertRaisesRegex(AssertionError, "transfer-0 is doubled"):
            bank.check()
