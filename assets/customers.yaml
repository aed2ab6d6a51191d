description: Each customer's latest state, merged from a full export and later changes.
owners: ["team:sales"]
format: delta

source:
  path: customers/*.csv

columns:
  customer_id: {type: bigint, required: true}
  name: string
  country: string
  tier: {type: string, default: standard}
  updated_at: {type: timestamp, required: true}
  op: {type: string, description: "I for an insert, U for an update, D for a delete."}

# One row per key. The greatest `updated_at` wins, in whatever order the files arrive.
mode: merge
key: [customer_id]
sequence_by: [updated_at]
delete_when: {column: op, values: [D]}

sort_by: [customer_id]
