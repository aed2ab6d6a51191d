import pytest
from projects import Trial
from sparks import spark  # noqa: F401


@pytest.fixture
def on_spark(spark):  # noqa: F811
    """Makes a project that chooses the Spark engine, which then finds the shared session running."""

    def make(root, format="delta"):
        trial = Trial(root, format)
        (trial.root / "lakewright.yaml").write_text("engine: spark\n")
        return trial

    return make
