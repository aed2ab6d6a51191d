"""An asset of your own. The IO manager reads its inputs, and writes its result under daily_revenue.yaml."""

import dagster as dg
import polars as pl

ORDERS = {"columns": ["customer_id", "ordered_at", "amount"], "where": "status != 'cancelled'"}
CUSTOMERS = {"columns": ["customer_id", "country"]}


@dg.asset(
    ins={"orders": dg.AssetIn(metadata=ORDERS), "customers": dg.AssetIn(metadata=CUSTOMERS)},
    io_manager_key="lakewright",
)
def daily_revenue(orders: pl.DataFrame, customers: pl.DataFrame) -> pl.DataFrame:
    return (
        orders.join(customers, on="customer_id", how="left")
        .group_by(day=pl.col("ordered_at").dt.date(), country="country")
        .agg(orders=pl.len(), revenue=pl.col("amount").sum())
    )
