# No `source`: the rows come from the Dagster asset in daily_revenue.py, and get the same checks as a landing file.
description: Revenue by day (UTC) and country, without cancelled orders.
owners: ["team:finance"]
format: delta
mode: replace

columns:
  day: {type: date, required: true}
  country: {type: string, description: Null where the customer has been deleted.}
  orders: {type: int, required: true}
  revenue: decimal(14,2)

sort_by: [day, country]
