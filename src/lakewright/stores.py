"""Object stores: one set of `storage_options`, as each library wants it.

The names are those of delta-rs and Polars, in any case and with or without their `aws_` or `azure_storage_` prefix.
"""

from __future__ import annotations

import functools
import os
import re
import uuid
from collections.abc import Mapping
from urllib.parse import urlsplit

import pyarrow.fs as pafs

from lakewright.errors import ContractError
from lakewright.extras import import_extra

_S3, _GOOGLE, _AZURE = ("s3", "s3a"), ("gs",), ("abfs", "abfss", "az")
_S3_ACCESS = ("region", "access_key_id", "secret_access_key", "session_token")
_PREFIX = re.compile("^(aws|azure_storage|azure|google)_")
_SYNONYMS = {"endpoint": "endpoint_url", "default_region": "region", "token": "session_token", "sas_key": "sas_token"}


def filesystem(url: str, options: Mapping[str, str]) -> pafs.FileSystem:
    """Shared, since each new client opens its own connections."""
    return _filesystem("/".join(url.split("/")[:3]), tuple(sorted(_plain(options).items())))


def store_path(url: str) -> str:
    """The bucket or container and the key, as Arrow's file systems want them."""
    bucket, slash, key = url.partition("://")[2].partition("/")
    return bucket.partition("@")[0] + slash + key


def delta_options(url: str, options: Mapping[str, str]) -> dict[str, str] | None:
    if "://" not in url:
        return None
    if url.partition("://")[0] not in _S3:
        return dict(options)
    plain = _plain(options)
    if plain.get("s3_allow_unsafe_rename", "").lower() == "true" or plain.get("conditional_put", "etag") != "etag":
        raise ContractError(
            "lakewright.yaml, storage_options: Delta commits need conditional put, or racing runs lose rows. "
            "Remove `aws_s3_allow_unsafe_rename` and `conditional_put`."
        )
    unencrypted = {"allow_http": "true"} if plain.get("endpoint_url", "").startswith("http://") else {}
    renamed = ("endpoint_url", *_S3_ACCESS)
    others = {key: value for key, value in options.items() if _plain_name(key) not in (*renamed, *unencrypted)}
    return others | {f"aws_{key}": plain[key] for key in renamed if key in plain} | unencrypted


def check_conditional_put(scratch_url: str, options: Mapping[str, str]) -> None:
    """Refuse an S3-compatible server that lets a second writer create the same object. The big clouds never do."""
    plain = _plain(options)
    endpoint = plain.get("endpoint_url") or os.environ.get("AWS_ENDPOINT_URL")
    if scratch_url.partition("://")[0] not in _S3 or not endpoint:
        return
    obstore = import_extra("obstore", "s3")
    bucket, _, prefix = store_path(scratch_url).partition("/")
    keys = (*_S3_ACCESS, "skip_signature", "virtual_hosted_style_request")
    config = {key: plain[key] for key in keys if key in plain} | {"endpoint": endpoint}
    store = obstore.store.S3Store(bucket, config=config, client_options={"allow_http": True})
    probe = f"{prefix}/{uuid.uuid4().hex}"
    store.put(probe, b"first")
    try:
        store.put(probe, b"second", mode="create")
    except obstore.exceptions.AlreadyExistsError:
        return
    except obstore.exceptions.BaseError as error:
        if "NotImplemented" not in str(error):
            raise
    finally:
        store.delete(probe)
    raise ContractError(
        f"s3://{bucket} does not honour conditional put (If-None-Match), so racing Delta commits would overwrite each "
        "other. Use a server that does, or `format: iceberg`, whose commits go through the catalog."
    )


def _plain_name(key: str) -> str:
    name = _PREFIX.sub("", key.lower())
    return _SYNONYMS.get(name, name)


def _plain(options: Mapping[str, str]) -> dict[str, str]:
    return {_plain_name(key): value for key, value in options.items()}


@functools.lru_cache(maxsize=32)
def _filesystem(root: str, items: tuple[tuple[str, str], ...]) -> pafs.FileSystem:
    place, options = urlsplit(root), dict(items)
    if place.scheme in _S3:
        return pafs.S3FileSystem(
            access_key=options.get("access_key_id"),
            secret_key=options.get("secret_access_key"),
            session_token=options.get("session_token"),
            anonymous=options.get("skip_signature", "").lower() == "true",
            region=options.get("region") or os.environ.get("AWS_REGION"),
            allow_delayed_open=True,
            endpoint_override=options.get("endpoint_url"),
            force_virtual_addressing=options.get("virtual_hosted_style_request", "").lower() == "true",
        )
    if place.scheme in _GOOGLE:
        if options.keys() & {
            "service_account",
            "service_account_key",
            "service_account_path",
            "application_credentials",
        }:
            raise ContractError(
                "lakewright.yaml, storage_options: Arrow takes Google credentials only from the environment. "
                "Set GOOGLE_APPLICATION_CREDENTIALS instead."
            )
        return pafs.GcsFileSystem()
    if place.scheme in _AZURE:
        account = place.netloc.partition("@")[2].partition(".")[0] or options.get("account_name")
        if not account:
            raise ContractError(f"lakewright.yaml, storage_options: {root} needs `azure_storage_account_name`.")
        keys = ("account_key", "sas_token", "client_id", "client_secret", "tenant_id")
        return pafs.AzureFileSystem(account, **{key: options[key] for key in keys if key in options})
    raise ContractError(f"{place.scheme}:// is not a supported store. Use a local path, s3://, gs:// or abfs://.")
