"""Checks the books of apps/bank against what its clients have asked for and were told."""

from collections import Counter, defaultdict

ACCOUNTS = "abcdefgh"
OPENING_BALANCE = 1000


def opening_books():
    return {f"account/{name}": {"balance": OPENING_BALANCE, "lines": 0} for name in ACCOUNTS}


def audit(books, orders, receipts):
    """Gives all that is wrong, in words.

    `books` is one moment of the collection. `orders` has, by ID, all that was sent until then or
    later, and `receipts` answers that came before it.
    """
    lines = {key: value for key, value in books.items() if key.startswith("line/")}
    booked = defaultdict(list)
    for key, line in lines.items():
        booked[line["id"]].append({"line": key, "paid": line["paid"]})

    wrong = [f"{id_} is doubled: {found}" for id_, found in booked.items() if len(found) > 1]
    for id_, receipt in receipts.items():
        if id_ not in booked:
            wrong.append(f"{id_} is lost: its receipt is {receipt}")
        elif receipt not in booked[id_]:
            wrong.append(f"{id_} has the receipt {receipt}, but the books say {booked[id_]}")
    for key, line in lines.items():
        order = orders.get(line["id"])
        if order is None or line not in (order | {"paid": 0}, order | {"paid": order["amount"]}):
            wrong.append(f"{key} is {line}, but the order was {order}")
    return wrong + audit_accounts(books, lines)


def audit_accounts(books, lines):
    balances, counts = Counter(dict.fromkeys(ACCOUNTS, OPENING_BALANCE)), Counter()
    for line in lines.values():
        balances[line["payer"]] -= line["paid"]
        balances[line["payee"]] += line["paid"]
        counts[line["payer"]] += 1
    wrong = []
    for name in ACCOUNTS:
        found, wanted = books[f"account/{name}"], {"balance": balances[name], "lines": counts[name]}
        if found != wanted or found["balance"] < 0:
            wrong.append(f"the account {name} is {found}, and its lines make it {wanted}")
    total = sum(books[f"account/{name}"]["balance"] for name in ACCOUNTS)
    if total != OPENING_BALANCE * len(ACCOUNTS):
        wrong.append(f"the total is {total}")
    return wrong
