telemetry:
  enabled: false
nux:
  enabled: false

# Each table has a pool of its own. One run per pool keeps a table's runs in a queue, not side by side.
concurrency:
  pools:
    default_limit: 1
    granularity: run
