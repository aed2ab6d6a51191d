import pytest
from lakes import Lake


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    return Lake(tmp_path, request.param)


@pytest.fixture
def delta(tmp_path):
    return Lake(tmp_path, "delta")


@pytest.fixture
def iceberg(tmp_path):
    return Lake(tmp_path, "iceberg")
