description: Orders from the shop, delivered as one folder of CSV files a day.
owners: ["team:sales"]
format: delta

source:
  path: orders/**/*.csv
  # Each path states its delivery date. That gives `ingest --from --to` and Dagster's partitions their unit.
  window: {pattern: "dt=%Y-%m-%d", start: 2026-03-01}

columns:
  order_id: {type: bigint, required: true}
  customer_id: {type: bigint, required: true}
  ordered_at: {type: timestamp, required: true, timezone: Europe/Berlin, description: The shop writes local time.}
  status: string
  quantity: int
  amount: {type: "decimal(12,2)", description: In euros.}

partition_by: [day(ordered_at)]
sort_by: [customer_id]

# A file that is sent again with other bytes is a correction: its rows take the place of its earlier ones.
on_change: replace
freshness: 36h

# With the `quality` extra installed, these lines hold any file that has a negative amount.
# expectations:
#   - type: expect_column_values_to_be_between
#     kwargs: {column: amount, min_value: 0}
