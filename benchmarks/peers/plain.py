"""The plainest library call for each job. No checks."""

import sys
from pathlib import Path

output, job, *arguments = sys.argv[1:]
KEY = "t.l_orderkey = s.l_orderkey and t.l_linenumber = s.l_linenumber"


def zstd():
    from deltalake import WriterProperties

    return WriterProperties(compression="ZSTD", compression_level=3)


def delta(folder):
    from deltalake import DeltaTable

    return DeltaTable(folder)


def iceberg(lake):
    from pyiceberg.catalog.sql import SqlCatalog

    return SqlCatalog("lake", uri=f"sqlite:///{lake}/catalog.db").load_table("default.t")


def csv_as(path, schema):
    """The file's rows with every column of the table."""
    import pyarrow as pa
    import pyarrow.csv

    schema = pa.schema(schema)
    options = pyarrow.csv.ConvertOptions(
        column_types=schema, include_columns=schema.names, include_missing_columns=True
    )
    return pyarrow.csv.read_csv(path, convert_options=options).cast(schema)


def append_delta(folder, path):
    from deltalake import write_deltalake

    table = delta(folder)
    write_deltalake(table, csv_as(path, table.schema().to_arrow()), mode="append")


def append_iceberg(lake, path):
    table = iceberg(lake)
    table.append(csv_as(path, table.schema().as_arrow()))


def merge_delta(folder, path):
    import pyarrow.compute as pc

    table = delta(folder)
    rows = csv_as(path, table.schema().to_arrow()).drop_columns("l_shipdate_year")
    rows = rows.append_column("l_shipdate_year", pc.year(rows["l_shipdate"]).cast("int32"))
    merge = table.merge(rows, KEY, source_alias="s", target_alias="t", writer_properties=zstd())
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def delete_delta(folder, name):
    delta(folder).delete(f"_source_file = '{name}'", writer_properties=zstd())


def compact(folder):
    delta(folder).optimize.compact(writer_properties=zstd())


def z_order(folder, *columns):
    delta(folder).optimize.z_order(columns, writer_properties=zstd())


def vacuum(folder):
    delta(folder).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def rewrite(folder, column):
    """Widen one column by writing the table again."""
    import pyarrow as pa
    from deltalake import write_deltalake

    rows = pa.table((table := delta(folder)).scan().read_all())
    rows = rows.set_column(rows.schema.get_field_index(column), column, rows[column].cast("int64"))
    write_deltalake(table, rows, mode="overwrite", schema_mode="overwrite", writer_properties=zstd())


def scan(folder):
    for _ in delta(folder).scan():
        pass


def footers(folder):
    import pyarrow.parquet as pq

    print(sum(pq.read_metadata(path).num_row_groups for path in delta(folder).file_uris()))


def query(folder, sql):
    import duckdb

    duckdb.read_parquet(delta(folder).file_uris()).create_view("t")
    print(duckdb.sql(sql).fetchall())


def load(folder, read_only=""):
    """Typed files through their own library's reader, and unless `read_only`, sorted into Delta."""
    import pyarrow as pa

    def read(path):
        if path.suffix == ".avro":
            import fastavro

            with path.open("rb") as file:
                return pa.Table.from_pylist(list(fastavro.reader(file)))
        import pyarrow.orc
        import pyarrow.parquet

        return (pyarrow.orc if path.suffix == ".orc" else pyarrow.parquet).read_table(path)

    rows = pa.concat_tables(map(read, sorted(Path(folder).iterdir())))
    if not read_only:
        import duckdb
        from deltalake import write_deltalake

        ordered = duckdb.from_arrow(rows).project("*, year(l_shipdate) as part").order("part, l_partkey")
        write_deltalake(output, ordered.to_arrow_reader(), partition_by=["part"], writer_properties=zstd())


globals()[job](*arguments)
