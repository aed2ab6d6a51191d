"""A month of a daily feed and of a merge table, run by the command and checked against plain Python at each step."""

import json
import shlex
from decimal import Decimal

import pytest
from projects import MERGE

from lakewright.cli import run

SOURCE = {"path": "*/*.csv", "decimal": ",", "window": {"pattern": "%Y-%m-%d", "start": "2026-03-01"}}
COLUMNS = {"order_no": "bigint", "shop": "string", "amount": "decimal(12,2)"}


@pytest.fixture
def call(t, capfd):
    def call(command, exit=0):
        status = run([*shlex.split(command), "--project", str(t.root)])
        printed = "".join(capfd.readouterr())
        assert status == exit, printed
        return printed

    return call


def path(day):
    return f"2026-03-{day:02}/sales.csv"


def orders(day, count=10):
    return [[day * 100 + n, f"{n % 3:03}", Decimal(day * 137 + n * 991) / 100] for n in range(count)]


def as_excel_saves(rows, header, tail=""):
    lines = [header, *(f"{number};{shop};{str(amount).replace('.', ',')}{tail}" for number, shop, amount in rows)]
    return "\ufeff" + "".join(f"{line}\r\n" for line in lines)


def test_a_month_of_sales(t, call):
    expected, header, tail = {}, "Order No;Shop;Amount", ""

    def send(*days, rows=None):
        for day in days:
            expected[day] = rows or orders(day)
            t.land({path(day): as_excel_saves(expected[day], header, tail)})

    def step(command, exit=0):
        printed = call(command, exit)
        assert sorted(t.rows("order_no", "amount")) == sorted([r[0], r[2]] for day in expected.values() for r in day)
        return printed

    # The 4th is late, and the 6th never comes.
    t.declare(source=SOURCE, columns=COLUMNS, sort_by=["order_no"], max_rejected=2)
    send(1, 2, 3, 5, 7, 8)
    step("ingest")
    assert "no delivery for 2 days: 2026-03-04, 2026-03-06" in call("status")
    send(4)
    step("ingest")

    # A correction.
    send(2, rows=orders(2, count=8))
    assert "on_change: replace" in call("ingest", exit=3)
    t.declare(on_change="replace")
    step("ingest")

    # A new column is rescued, declared, and given its history.
    header, tail = "Order No;Shop;Amount;Channel", ";web"
    send(9, 10)
    assert "not declared: Channel" in step("ingest")
    t.declare(columns=COLUMNS | {"channel": "string"})
    assert "earlier values of channel are still in `_rescued`" in call("status")
    step("migrate")
    assert t.rows("channel", "_rescued").count(["web", None]) == 20

    # A renamed column.
    header = "Order No;Store;Amount;Channel"
    send(11, 12)
    assert "looks like a rename" in call("ingest", exit=3)
    store = {"type": "string", "aliases": ["shop"]}
    t.declare(columns={"order_no": "bigint", "store": store, "amount": "decimal(12,2)", "channel": "string"})
    call("ingest", exit=2)
    call("migrate")
    step("ingest")
    assert {store for [store] in t.rows("store")} == {"000", "001", "002"}

    # One file is cut off, one is for somebody else, and one is mostly bad.
    unpriced = [[number, shop, "tbd"] for number, shop, _ in orders(15)]
    t.land({path(14): "Employee,Salary\nAnn,5\n", path(15): as_excel_saves(unpriced, header, tail)})
    t.land({path(13): as_excel_saves(orders(13), header, tail)[:-12]})
    expected[13] = orders(13)[:-1]
    assert "2 files held" in step("ingest", exit=3)
    call(f"dismiss t {path(14)}")
    send(13, 15)
    step("ingest")

    # A reject that the contract is to blame for.
    fine = [1699, "000", Decimal("1.005")]
    send(16, rows=[*orders(16), fine])
    expected[16].remove(fine)
    step("ingest", exit=3)
    assert [each["line"] for each in json.loads(call("rejects --json"))["rejects"]] == [12]
    t.declare(columns=t.keys["columns"] | {"amount": "decimal(13,3)"})
    call("migrate")
    expected[16].append(fine)
    step("replay")

    # A file is sent twice, and the first days are loaded afresh.
    t.land({"2026-03-12/sales (1).csv": (t.root / "landing" / path(12)).read_bytes()})
    assert "has the same bytes as" in step("ingest", exit=3)
    call("dismiss t '2026-03-12/sales (1).csv'")
    assert "88 rows replaced" in step("ingest --from 2026-03-01 --to 2026-03-10 --reload")

    # A load of wrong figures is undone.
    before = t.status().version
    t.land({path(17): as_excel_saves(orders(99), header, tail)})
    call("ingest")
    assert path(17) in step(f"rollback t --to {before}")
    send(*range(17, 32))
    step("ingest")

    # The end of the month.
    step("optimize")
    step("vacuum --retention 0s")
    assert "compared with 29 landing files" in call("verify --deep")
    assert "no delivery for 2 days: 2026-03-06, 2026-03-14" in call("status")
    assert f"{path(2)}: 8 rows" in call("history")
    call(f"report --output {shlex.quote(str(t.root / 'report.html'))}")
    assert "No delivery for 2 days" in (t.root / "report.html").read_text()


def test_a_month_of_changes_to_customers(t, call):
    sent = {}

    def send(*days, skip=0):
        for day in days:
            sent[day] = [
                {"id": (day * 3 + n) % 20, "seq": day, "op": "D" if n == 4 else "U", "v": f"city {day % 3}"}
                for n in range(skip, 8)
            ]
            t.land({f"2026-03-{day:02}/customers.jsonl": "\n".join(map(json.dumps, sent[day]))})

    def step(command):
        call(command)
        latest = {record["id"]: record for day in sorted(sent) for record in sent[day]}.values()
        assert sorted(t.rows("id", "seq", "v")) == sorted([r["id"], r["seq"], r["v"]] for r in latest if r["op"] != "D")

    t.declare(**MERGE, source={"path": "*/*.jsonl", "window": SOURCE["window"]}, on_change="replace")
    send(*range(1, 14), 15)
    step("ingest")
    send(14)
    step("ingest")

    # A correction that withdraws keys needs a rebuild.
    send(15, skip=2)
    assert "`lakewright ingest t --reload`" in call("ingest", exit=3)
    step("ingest t --reload")

    send(*range(16, 32))
    for command in ("ingest", "optimize", "vacuum --retention 0s", "verify --deep"):
        step(command)
