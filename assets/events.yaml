description: What people did in the app, as nested JSON Lines.
owners: ["team:product"]
format: iceberg

source:
  path: events/*.jsonl

# A field that is not declared here is kept, as JSON, in the column `_rescued`.
columns:
  event_id: {type: bigint, required: true}
  user_id: bigint
  occurred_at: {type: timestamp, required: true}
  kind: string
  amount: decimal(12,2)
  context: struct<device:string,app_version:string>
  attributes: map<string,string>
  tags: array<string>

partition_by: [day(occurred_at)]
sort_by: [user_id]

# Dagster loads at a quarter past each hour (UTC), rather than as soon as a file lands.
schedule: "15 * * * *"
