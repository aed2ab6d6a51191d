"""Dirty, compressed, typed, wide and many inputs, each beside the clean load or the plainest script."""

import gzip
import json
import shutil

import duckdb
import fastavro
import inputs
import pyarrow.orc
import pyarrow.parquet as pq
from harness import each_way, main, ours, peer, race
from inputs import LINEITEM as COLUMNS
from inputs import made, sized
from load import EVENTS, LINEITEM, Workload


def variant(name, select="*", options="format csv", suffix="csv", parts=8):
    """Lineitem, or its first files, written another way."""

    def make(folder):
        for path in sorted(inputs.lineitem().iterdir())[:parts]:
            rows = f"(select *, row_number() over () as n from read_csv('{path}', columns = {COLUMNS}))"
            changed = f"select * exclude n from (select {select} from {rows})"
            duckdb.sql(f"copy ({changed}) to '{folder}/{path.stem}.{suffix}' ({options})")

    return made(name, make)


def dirty():
    spoiled = ("l_partkey", "l_quantity", "l_extendedprice", "l_shipdate")
    bad = ", ".join(f"if(n % 4000 = {1000 * at + 1}, 'n/a', {name}::text) as {name}" for at, name in enumerate(spoiled))
    money = "translate(format('{{:,.2f}}', {0}::double), ',.', '.,') as {0}"
    german = [money.format(name) for name, type_ in COLUMNS.items() if "decimal" in type_]
    german += [f"strftime({name}, '%d.%m.%Y') as {name}" for name, type_ in COLUMNS.items() if type_ == "date"]
    landings = {
        "one bad row in a thousand": variant("bad", f"* replace ({bad})"),
        "an undeclared column": variant("extra", "*, 'c' || n % 997 as campaign"),
        "German spelling": variant("german", f"* replace ({', '.join(german)})", "format csv, delimiter ';'"),
    }
    for name, landing in landings.items():
        load = ours("Lakewright", LINEITEM.project("dirty", landing), statuses=(0, 3))
        race(
            f"lineitem, {name}",
            ours("Lakewright, on the clean files", LINEITEM.project("clean", inputs.lineitem())),
            *each_way(load),
            LINEITEM.peer("DuckDB into delta-rs, on the clean files"),
        )


def typed():
    parquet = variant("parquet", options="format parquet", suffix="parquet")

    def orc(folder):
        for path in parquet.iterdir():
            pyarrow.orc.write_table(pq.read_table(path), folder / f"{path.stem}.orc", compression="zstd")

    def avro(folder):
        types = {"bigint": "long", "date": {"type": "int", "logicalType": "date"}}
        types["decimal(15,2)"] = {"type": "bytes", "logicalType": "decimal", "precision": 15, "scale": 2}
        fields = [{"name": name, "type": types.get(type_, type_)} for name, type_ in COLUMNS.items()]
        with (folder / "0.avro").open("wb") as file:
            rows = pq.read_table(min(parquet.iterdir())).to_pylist()
            fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, rows, "deflate")

    for title, landing in (("Parquet", parquet), ("ORC", made("orc", orc)), ("Avro, an eighth", made("avro", avro))):
        race(
            f"lineitem as {title}",
            *each_way(ours("Lakewright", LINEITEM.project("typed", landing))),
            peer("its library into DuckDB and delta-rs", "plain.py", "load", landing),
            peer("its library's reader alone", "plain.py", "load", landing, "only"),
        )


def beside_script(title, workload, landing, suffix=None):
    race(
        title,
        *each_way(ours("Lakewright", workload.project("kind", landing))),
        workload.peer("DuckDB into delta-rs", landing=landing, suffix=suffix),
    )


def packed():
    def make(folder):
        for path in inputs.lineitem().iterdir():
            with path.open("rb") as source, gzip.open(folder / f"{path.name}.gz", "wb", 1) as target:
                shutil.copyfileobj(source, target)

    beside_script("lineitem as gzip", LINEITEM, made("gzip", make), "csv.gz")
    beside_script(
        "lineitem as zstd", LINEITEM, variant("zstd", options="compression zstd", suffix="csv.zst"), "csv.zst"
    )


def generated(name, rows, select, suffix="csv", options="format csv"):
    day = "date '2026-01-01' + (i % 3)::int as day, hash(i) % 1000000 as id"
    return made(
        name,
        lambda folder: duckdb.sql(
            f"copy (select {day}, {select} from range({sized(rows)}) t(i)) to '{folder}/0.{suffix}' ({options})"
        ),
    )


def table(name, columns, suffix="csv"):
    return Workload(name, {"day": "date", "id": "bigint", **columns}, "year(day)", "id", suffix)


WIDE = table("wide", {f"c{n}": "int" for n in range(1000)})


def wide():
    return generated("wide", 100_000, ", ".join(f"hash(i, {n}) % 9973 as c{n}" for n in range(1000)))


def shapes():
    lines = "* replace (replace(l_comment, 'the ', '\"the\"' || chr(10)) as l_comment)"
    beside_script("lineitem, all quoted and multi-line", LINEITEM, variant("quoted", lines, "force_quote *"))
    beside_script("1,000 columns", WIDE, wide())
    long = generated(
        "long",
        100_000,
        "list_reduce([md5((i * 100 + n)::text) for n in range(100)], lambda a, b: a || ' ' || b) as body",
    )
    beside_script("long strings", table("long", {"body": "string"}), long)
    value, type_ = "i % 100", "int"
    for _ in range(8):
        value, type_ = f"{{n: i % 7, inside: {value}}}", f"struct<n:int,inside:{type_}>"
    deep = generated("deep", 2_000_000, f"{value} as deep", "jsonl", "format json")
    beside_script("eight levels of nesting", table("deep", {"deep": type_}, "jsonl"), deep)

    def spaced(folder):
        for path in sorted(inputs.events().iterdir())[:4]:
            records = [{key: value for key, value in json.loads(line).items() if value} for line in path.open()]
            (folder / path.name).write_text("\n".join(map(json.dumps, records)))

    beside_script("half the events, with spaces and optional fields", EVENTS, made("spaced", spaced))


def small_files(count):
    def make(folder):
        with min(inputs.lineitem().iterdir()).open() as source:
            header = next(source)
            for number in range(count):
                (folder / f"{number}.csv").write_text(header + "".join(next(source) for _ in range(7)))

    return made(f"files{count}", make)


def many():
    beside_script("many small files", LINEITEM, small_files(sized(5000, 14)))


if __name__ == "__main__":
    main({"dirty": dirty, "typed": typed, "packed": packed, "shapes": shapes, "many": many})
