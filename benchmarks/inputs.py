"""The benchmark's inputs. Each is made once, from a fixed seed, under the work folder."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb

SMALL = bool(os.environ.get("BENCH_SMALL"))
"""Whether each input has about 100 rows."""
WORK = Path(os.environ.get("BENCH_WORK", Path(__file__).parent / "work")) / ("small" if SMALL else "")

LINEITEM = {
    **dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey"], "bigint"),
    "l_linenumber": "int",
    **dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "decimal(15,2)"),
    **dict.fromkeys(["l_returnflag", "l_linestatus"], "string"),
    **dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "date"),
    **dict.fromkeys(["l_shipinstruct", "l_shipmode", "l_comment"], "string"),
}
EVENTS = {
    "event_id": "bigint",
    "user_id": "bigint",
    "occurred_at": "timestamp",
    "kind": "string",
    "amount": "decimal(12,2)",
    "context": "struct<device:string,app_version:string,country:string>",
    "attributes": "map<string,string>",
    "tags": "array<string>",
}
VISITS = {
    "session": "string",
    "seen_at": "timestamp",
    "site": "string",
    "url": "string",
    "status": "int",
    "seconds": "double",
    "is_bot": "boolean",
}


def sized(large, small=100):
    return small if SMALL else large


def made(name, make):
    """The folder `name`, filled by `make(folder)` unless an earlier run finished doing so."""
    folder = WORK / "inputs" / name
    if not (done := folder.with_suffix(".done")).exists():
        folder.mkdir(parents=True, exist_ok=True)
        make(folder)
        done.touch()
    return folder


def lineitem(scale=1):
    def make(folder):
        tool = Path(sys.executable).with_name("tpchgen-cli")
        options = f"csv -s {sized(scale, 0.001)} --tables lineitem --parts {sized(8 * scale, 1)}".split()
        subprocess.run([tool, *options, "--output-dir", folder], check=True, capture_output=True)
        for path in folder.rglob("*.csv") if SMALL else ():
            path.write_text("".join(path.read_text().splitlines(keepends=True)[:101]))

    return made(f"lineitem{scale}", make) / "lineitem"


def _pick(salt, *words):
    return f"{list(words)}[1 + (hash(i, {salt}) % {len(words)})::int]"


def _eight_files(name, rows, select, suffix, options):
    rows = sized(rows)

    def make(folder):
        for part in range(8):
            numbers = f"range({part * rows // 8}, {(part + 1) * rows // 8}) t(i)"
            duckdb.sql(f"copy (select {select} from {numbers}) to '{folder}/{part}.{suffix}' ({options})")

    return made(name, make)


def _moment(days):
    since = f"to_milliseconds((hash(i, 2) % {days * 86_400_000})::bigint)"
    return f"strftime(timestamp '2026-03-01' + {since}, '%Y-%m-%dT%H:%M:%S.%gZ')"


def events():
    select = f"""
        i as event_id, hash(i, 1) % 200000 as user_id, {_moment(7)} as occurred_at,
        {_pick(3, "view", "click", "search", "add_to_cart", "purchase")} as kind,
        ((hash(i, 4) % 50000) / 100)::decimal(12,2) as amount,
        {{device: {_pick(5, "ios", "android", "web")}, app_version: '4.' || hash(i, 6) % 12,
          country: {_pick(7, "DE", "FR", "GB", "US", "JP", "BR")}}} as context,
        map_from_entries([('campaign', 'c' || hash(i, 8) % 300), ('page', '/p/' || hash(i, 9) % 5000),
          ('variant', {_pick(10, "a", "b")})][1 : 1 + (hash(i, 11) % 3)::int]) as attributes,
        [{_pick(12, "new", "returning")}, {_pick(13, "promo", "organic", "email")}, 'beta'][1 : (hash(i, 14) % 4)::int]
          as tags"""
    return _eight_files("events", 3_000_000, select, "jsonl", "format json")


def visits():
    select = f"""
        left(md5((hash(i, 1) % 900000)::text), 20) as session, {_moment(3)} as seen_at,
        {_pick(3, "shop", "docs", "blog", "status")} as site,
        '/articles/' || hash(i, 4) % 40000 || '?ref=' || {_pick(5, "home", "mail", "search, paid")} as url,
        {_pick(6, 200, 200, 200, 301, 404, 500)} as status, (hash(i, 7) % 10000000) / 1e4 as seconds,
        hash(i, 8) % 20 = 0 as is_bot"""
    return _eight_files("visits", 5_000_000, select, "csv", "format csv")
