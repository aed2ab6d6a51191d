"""Makes the reference project's landing files, from a fixed seed: `python tests/sample_landing.py landing`."""

import json
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2026, 3, 1)
COUNTRIES = ["DE", "DE", "FR", "NL", "AT", "PL"]


def moments(rng, day, count):
    return sorted(START + timedelta(days=day, seconds=rng.randrange(6 * 3600, 23 * 3600)) for _ in range(count))


def orders(rng):
    for day in range(7):
        lines = ["order_id,customer_id,ordered_at,status,quantity,amount"]
        for number, moment in enumerate(moments(rng, day, rng.randrange(30, 60))):
            status, quantity = rng.choices(["paid", "shipped", "cancelled"], [5, 4, 1])[0], rng.randint(1, 5)
            amount = quantity * rng.randrange(499, 8000) / 100
            lines.append(f"{1000 * (day + 1) + number},{rng.randint(1, 40)},{moment},{status},{quantity},{amount:.2f}")
        yield f"orders/dt={START + timedelta(day):%Y-%m-%d}/orders.csv", lines


def events(rng):
    for day in range(3):
        records = []
        for number, moment in enumerate(moments(rng, day, 40)):
            kind = rng.choice(["view", "view", "search", "purchase"])
            records.append(
                {
                    "event_id": 1000 * (day + 1) + number,
                    "user_id": rng.randint(1, 40),
                    "occurred_at": f"{moment.isoformat()}Z",
                    "kind": kind,
                    "amount": rng.randrange(499, 20000) / 100 if kind == "purchase" else None,
                    "context": {"device": rng.choice(["ios", "android", "web"]), "app_version": f"4.{day}"},
                    "attributes": {"page": f"/p/{rng.randrange(50)}"},
                    "tags": rng.sample(["new", "promo", "email"], rng.randrange(3)),
                }
            )
        yield f"events/{START + timedelta(day):%Y-%m-%d}.jsonl", list(map(json.dumps, records))


def customers(rng):
    def line(key, tier, day, op):
        moment = (START + timedelta(day, minutes=key)).isoformat()
        return f"{key},Customer {key},{COUNTRIES[key % len(COUNTRIES)]},{tier},{moment}Z,{op}"

    header = "customer_id,name,country,tier,updated_at,op"
    export = [line(key, rng.choice(["standard", "standard", "silver"]), 0, "I") for key in range(1, 39)]
    changes = [line(3, "gold", 3, "U"), line(17, "gold", 3, "U"), line(21, "standard", 3, "D")]
    yield "customers/2026-03-01-export.csv", [header, *export]
    yield "customers/2026-03-04-changes.csv", [header, *changes, *(line(key, "standard", 3, "I") for key in (39, 40))]


if __name__ == "__main__":
    for feed in (orders, events, customers):
        for name, lines in feed(random.Random(1)):
            path = Path(sys.argv[1], name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(lines) + "\n")
