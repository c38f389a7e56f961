"""The back end for a store on S3."""

import asyncio
import contextlib
import functools
import itertools
import secrets
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from dgp_pipeline.errors import InputError, format_error
from dgp_pipeline.store.filesystem import Bytes, FileSystem, Lock
from dgp_pipeline.store.lease import Lease, LeaseHolder

_MAX_KEYS_PER_DELETE = 1000  # a limit of S3
# The responses to a conditional request that lost to another request.
_LOST_RACE_STATUSES = (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT)


class _ListingPage(NamedTuple):
    """One page of an S3 listing, with names relative to the listed directory."""

    object_sizes: dict[str, int]
    subdirectories: list[str]


class S3FileSystem(FileSystem):
    """A prefix in an S3 bucket. Each operation on a file sends one request."""

    supports_rename = False
    is_remote = True

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._bucket, _, self._prefix = self.get_url("").removeprefix("s3://").partition("/")
        if "?versionId=" in self._prefix:  # s3fs would read the object whose key precedes it.
            raise InputError(f"an s3:// root must not contain '?versionId='; got {root!r}")
        try:
            import s3fs
        except ImportError:
            raise InputError("an s3:// root requires the s3 extra: pip install '.[s3]' in the checkout") from None
        self._client = s3fs.S3FileSystem(use_listings_cache=False, max_concurrency=1)

    @contextlib.contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """Convert client errors, other than FileNotFoundError, to an OSError that names the root."""
        try:
            yield
        except FileNotFoundError:
            raise
        except Exception as error:  # The errors of botocore and aiohttp have no common base class.
            raise OSError(f"cannot reach {self.root}: {format_error(error)}") from error

    def _send_request(self, operation: str, **arguments: object) -> Any:
        with self._convert_errors():
            return self._client.call_s3(operation, Bucket=self._bucket, **arguments)

    def _list_pages(self, directory: str, **arguments: object) -> Iterator[_ListingPage]:
        # The prefix ends in a slash, so an access policy for `prefix/*` allows the request.
        prefix = f"{self._prefix}{directory}/" if directory else self._prefix
        while True:
            response = self._send_request("list_objects_v2", Prefix=prefix, **arguments)
            yield _ListingPage(
                {entry["Key"][len(prefix) :]: entry["Size"] for entry in response.get("Contents", ())},
                [entry["Prefix"][len(prefix) : -1] for entry in response.get("CommonPrefixes", ())],
            )
            if not response.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = response["NextContinuationToken"]

    def get_object_store_options(self) -> dict[str, str]:
        """Return the endpoint, region and current credentials that s3fs resolved, as options for deltalake."""
        coroutine = self._resolve_object_store_options(self._bucket_region)
        with self._convert_errors():
            return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop).result()

    @functools.cached_property
    def _bucket_region(self) -> str | None:
        """The region that the server reports. botocore follows a redirect to it, but deltalake does not."""
        response = self._send_request("list_objects_v2", Prefix=self._prefix, MaxKeys=1)
        region: str | None = response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
        return region

    async def _resolve_object_store_options(self, bucket_region: str | None) -> dict[str, str]:
        settings = (await self._client.set_session()).meta
        session = self._client.session
        if bucket_region and bucket_region != settings.region_name:
            async with session.create_client("s3", region_name=bucket_region) as regional_client:
                settings = regional_client.meta
        credentials = await (await session.get_credentials()).get_frozen_credentials()
        endpoint = settings.endpoint_url
        is_virtual_hosted = (settings.config.s3 or {}).get("addressing_style") == "virtual"
        if is_virtual_hosted:  # Unlike botocore, deltalake expects the bucket in such an endpoint.
            endpoint = endpoint.replace("://", f"://{self._bucket}.", 1)
        options = {
            "aws_endpoint": endpoint,
            "aws_endpoint_url_s3": endpoint,  # Otherwise, $AWS_ENDPOINT_URL_S3 overrides `aws_endpoint`.
            "aws_virtual_hosted_style_request": str(is_virtual_hosted).lower(),
            "allow_http": str(endpoint.startswith("http://")).lower(),
            "aws_region": settings.region_name,
            "aws_access_key_id": credentials.access_key,
            "aws_secret_access_key": credentials.secret_key,
        }
        if credentials.token:
            options["aws_session_token"] = credentials.token
        return options

    def require_reachable(self) -> None:
        try:
            next(self._list_pages("", MaxKeys=1))
        except OSError as error:
            raise InputError(f"cannot reach the root {self.root}: {format_error(error.__cause__ or error)}") from error

    def read_bytes(self, path: str) -> bytes:
        with self._convert_errors():
            return bytes(self._client.cat_file(self.get_url(path)))

    def write_bytes(self, path: str, data: Bytes) -> None:
        self._send_request("put_object", Key=self._prefix + path, Body=bytes(data))

    def copy_file(self, source: str, target: str) -> None:
        copy_source = {"Bucket": self._bucket, "Key": self._prefix + source}
        self._send_request("copy_object", Key=self._prefix + target, CopySource=copy_source)

    def get_modified_time(self, path: str) -> float | None:
        try:
            response = self._send_request("head_object", Key=self._prefix + path)
        except FileNotFoundError:
            return None
        return float(response["LastModified"].timestamp())

    def list_names(self, directory: str) -> list[str]:
        names: set[str] = set()
        for page in self._list_pages(directory, Delimiter="/"):
            names.update(page.object_sizes, page.subdirectories)
        return sorted(names - {""})  # The empty name is the directory's own marker object.

    def list_file_sizes(self, directory: str) -> dict[str, int]:
        return {
            path: size
            for page in self._list_pages(directory)
            for path, size in page.object_sizes.items()
            if path and not path.endswith("/")  # Skip directory marker objects.
        }

    def remove_file(self, path: str) -> None:
        self._send_request("delete_object", Key=self._prefix + path)

    def remove_files(self, paths: Sequence[str]) -> None:
        for batch in itertools.batched(paths, _MAX_KEYS_PER_DELETE, strict=False):
            objects = [{"Key": self._prefix + path} for path in batch]
            response = self._send_request("delete_objects", Delete={"Objects": objects, "Quiet": True})
            if errors := response.get("Errors"):  # The request succeeds even if it deletes nothing.
                raise OSError(f"cannot delete s3://{self._bucket}/{errors[0]['Key']}: {errors[0]['Message']}")

    def remove_empty_directories(self, directory: str) -> None:
        """Do nothing, because a prefix without objects does not exist."""

    def remove_tree(self, directory: str) -> None:
        self.remove_files([f"{directory}/{path}" for path in self.list_file_sizes(directory)])

    def create_lock(self, path: str) -> Lock:
        return Lease(self, path)

    def read_lease_holder(self, path: str) -> LeaseHolder | None:
        try:
            response = self._send_request("head_object", Key=self._prefix + path)
        except FileNotFoundError:
            return None
        return LeaseHolder(response["Metadata"].get("owner", ""), response["ETag"])

    def try_write_lease(self, path: str, owner: str, previous: LeaseHolder | None) -> bool:
        """Write a lease if it is still `previous`, or does not exist if that is None. Return whether it was written."""
        condition = {"IfMatch": previous.etag} if previous else {"IfNoneMatch": "*"}
        body = secrets.token_hex(8).encode()  # so that each write changes the ETag
        try:
            self._send_request("put_object", Key=self._prefix + path, Body=body, Metadata={"owner": owner}, **condition)
        except FileNotFoundError:
            if previous is None:  # The bucket is missing, rather than the lease.
                raise
            return False
        except OSError as error:
            if _find_http_status(error) not in _LOST_RACE_STATUSES:
                raise
            return False
        return True


def _find_http_status(error: BaseException) -> int | None:
    """Return the status of the response that caused `error`. s3fs converts botocore's errors, and chains them."""
    if response := getattr(error, "response", None):
        return int(response["ResponseMetadata"]["HTTPStatusCode"])
    return _find_http_status(error.__cause__) if error.__cause__ else None
