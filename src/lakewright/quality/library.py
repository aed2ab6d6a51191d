"""Every verdict comes from Great Expectations, through this module.

It asks the library's engine for metrics directly. That needs no data context, so nothing is stored, sent or drawn,
and it gives a verdict for each row instead of a sample of the bad ones.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from lakewright.extras import import_extra
from lakewright.landing.vectors import Index


def _import_library() -> ModuleType:
    """A quarter of its import goes to `scipy.stats`, which few expectations use. That now loads on first use."""
    scipy = import_extra("scipy", "quality")
    if "scipy.stats" not in sys.modules and (spec := importlib.util.find_spec("scipy.stats")) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules[spec.name] = vars(scipy)["stats"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(scipy.stats)
    return import_extra("great_expectations", "quality")


gx = _import_library()
pandas = import_extra("pandas", "quality")

_NOT_KWARGS = {"id", "batch_id", "rendered_content", "windows", "catch_exceptions", "result_format", "severity"}


class NoVerdict(Exception):
    """The expectation raised an exception on these rows."""


def known_types() -> list[str]:
    return sorted(gx.expectations.registry.list_registered_expectation_implementations())


def kwargs_of(type_: str) -> list[str]:
    fields = gx.expectations.registry.get_expectation_impl(type_).__fields__
    return [name for name in fields if name not in _NOT_KWARGS]


def build(type_: str, kwargs: Mapping[str, Any], exact: Mapping[str, Any]) -> Any:
    """The library's expectation. Raises ValueError if it refuses the kwargs.

    Its validation turns every number into a float, so the `exact` values go in afterwards.
    """
    try:
        built = gx.expectations.registry.get_expectation_impl(type_)(**kwargs)
    except gx.compatibility.pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`{first['loc'][0]}`: {first['msg']}".removeprefix("`__root__`: ")) from None
    except gx.exceptions.GreatExpectationsError as error:
        raise ValueError(str(error)) from None
    return built.copy(update=dict(exact))


def judge_rows(expectation: Any, rows: pa.Table) -> tuple[Index, Index]:
    """The numbers of the rows that the expectation applies to, and of those among them that fail it."""
    engine = _engine(rows)
    needs = expectation.get_validation_dependencies(engine, {"result_format": "BOOLEAN_ONLY"})
    count = needs.get_metric_configuration(f"{expectation.map_metric}.unexpected_count")
    domain = count.metric_domain_kwargs
    # On the way here the library has validated the values again, and so rounded them.
    values = {name: getattr(expectation, name, value) for name, value in count.metric_value_kwargs.items()}
    condition = type(count)(f"{expectation.map_metric}.condition", domain, values)
    failing = np.asarray(pandas.Series(_resolve(engine, [condition])[condition.id][0]).fillna(True), bool)
    applied = engine.get_domain_records(domain)
    if len(applied) > len(failing):
        applied = applied[applied[domain["column"]].notna()]
    numbers = applied.index.to_numpy()
    return numbers, numbers[failing]


def judge_whole(expectation: Any, rows: pa.Table) -> tuple[bool, Mapping[str, Any]]:
    """Whether the rows meet the expectation together, and the library's account of them."""
    engine, options = _engine(rows), {"result_format": "BASIC"}
    try:
        metrics = _resolve(engine, expectation.get_validation_dependencies(engine, options).get_metric_configurations())
        verdict = expectation.metrics_validate(metrics, options, engine)
    except Exception as error:
        raise NoVerdict(str(error)) from error
    return bool(verdict.success), verdict.result


def _engine(rows: pa.Table) -> Any:
    # Arrow's own types keep decimals and large integers exact, and NaN apart from null.
    arrays = {name: pandas.arrays.ArrowExtensionArray(rows[name]) for name in rows.column_names}
    engine = gx.execution_engine.PandasExecutionEngine(caching=False)
    engine.load_batch_data("rows", pandas.DataFrame(arrays, index=pandas.RangeIndex(rows.num_rows), copy=False))
    return engine


def _resolve(engine: Any, wanted: Sequence[Any]) -> Any:
    calculator = gx.validator.metrics_calculator.MetricsCalculator(engine, show_progress_bars=False)
    try:
        graph = calculator.build_metric_dependency_graph(wanted)
        metrics, aborted = graph.resolve(runtime_configuration={"catch_exceptions": False}, show_progress_bars=False)
    except Exception as error:
        raise NoVerdict(str(error)) from error
    if aborted:
        raise NoVerdict("a metric could not be computed")
    return metrics
