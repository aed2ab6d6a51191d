import os

import pytest
from hypothesis import HealthCheck, settings
from projects import Trial

os.environ |= {
    "LAKEWRIGHT_DEBUG": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "DAGSTER_DISABLE_TELEMETRY": "1",
}

settings.register_profile(
    "quick", max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("soak", settings.get_profile("quick"), max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(params=["delta", "iceberg"])
def t(request, tmp_path):
    """A project with the table `t`, once in each format."""
    return Trial(tmp_path, request.param)


@pytest.fixture
def delta(tmp_path):
    """The same in Delta alone, for what does not depend on the format."""
    return Trial(tmp_path, "delta")
