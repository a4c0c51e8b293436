"""The endpoint and credentials for each cloud, as settings for obstore, which by itself reads only some variables."""

import json
import os
import re
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_AMAZON = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com/?")
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GOOGLE_VARIABLES = ("SERVICE_ACCOUNT", "SERVICE_ACCOUNT_PATH", "SERVICE_ACCOUNT_KEY", "BEARER_TOKEN")
_AZURE_SETTINGS = {
    "accountname": "account_name",
    "accountkey": "account_key",
    "sharedaccesssignature": "sas_key",
    "blobendpoint": "endpoint",
    "usedevelopmentstorage": "use_emulator",
}


def s3(bucket: str) -> dict[str, Any]:
    """botocore resolves AWS's variables, files and profiles. What code has set in fsspec's `conf` comes first."""
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.session import Session
    from fsspec.config import conf

    given = conf.get("s3", {}) | conf.get("s3", {}).get("client_kwargs", {})
    session = Session(profile=given.get("profile"))
    if given.get("key"):
        session.set_credentials(given["key"], given["secret"], given.get("token"))
    credentials: Any = None if given.get("anon") else session.get_credentials()

    def current_keys() -> dict[str, Any]:
        keys = (*credentials.get_frozen_credentials()[:3], datetime.now(UTC) + timedelta(minutes=10))
        return dict(zip(("access_key_id", "secret_access_key", "token", "expires_at"), keys, strict=True))

    settings: dict[str, Any] = {"credential_provider": current_keys} if credentials else {"skip_signature": True}
    settings["disable_bulk_delete"] = True  # not every S3-compatible store has that request
    if bundle := session.get_config_variable("ca_bundle"):
        settings["root_certificate"] = _contents(bundle, "AWS's CA bundle")

    region = given.get("region_name") or os.getenv("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    unsigned = Config(signature_version=UNSIGNED)
    client = session.create_client("s3", region, endpoint_url=given.get("endpoint_url"), config=unsigned)
    # AWS_ENDPOINT is obstore's own variable, which botocore does not know.
    endpoint = os.getenv("AWS_ENDPOINT") if _AMAZON.fullmatch(client.meta.endpoint_url) else client.meta.endpoint_url
    if not endpoint:
        return settings | {"region": _region_of(bucket, client)}
    # Of obstore's two settings for the endpoint, this one wins over any variable.
    return settings | {"aws_endpoint_url_s3": endpoint, "region": region}


def _region_of(bucket: str, client: Any) -> str:
    """obstore does not follow AWS's redirect to a bucket's region. AWS names the region even when it refuses access."""
    from botocore.exceptions import ClientError

    try:
        reply = client.head_bucket(Bucket=bucket)
    except ClientError as refusal:
        reply = refusal.response
    return str(reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", client.meta.region_name))


def google() -> dict[str, Any]:
    """obstore signs in with a service account's key or as the machine. Any other login is left to google-auth."""
    gcloud = Path(os.getenv("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud"))
    saved = gcloud / "application_default_credentials.json"
    path = os.getenv("GOOGLE_APPLICATION_CREDENTIALS") or (saved if saved.is_file() else None)
    if not path or any(os.getenv(f"GOOGLE_{name}") for name in _GOOGLE_VARIABLES):
        return {}
    try:
        login = dict(json.loads(_contents(path, "Google's credentials")))
    except (ValueError, TypeError):
        raise OSError(f"Google's credentials in {path} are not a JSON object") from None
    if login.get("type") == "service_account":
        return {"application_credentials": str(path)}

    from google.auth import load_credentials_from_dict
    from google.auth.credentials import with_scopes_if_required
    from obstore.auth.google import GoogleCredentialProvider

    # Its warnings are about files from strangers and about quotas of other services.
    with warnings.catch_warnings(action="ignore"):
        credentials, _ = load_credentials_from_dict(login)
    # Had it been loaded with the scope, it would have asked another service for a project, which is not needed here.
    return {"credential_provider": GoogleCredentialProvider(with_scopes_if_required(credentials, [_GOOGLE_SCOPE]))}


def azure() -> dict[str, Any]:
    """obstore reads Azure's other variables itself, but not the connection string that the portal hands out."""
    pairs = (part.strip().partition("=") for part in os.getenv("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    given = {name.lower(): value for name, _, value in pairs}
    if "endpointsuffix" in given and "accountname" in given:
        given.setdefault("blobendpoint", f"https://{given['accountname']}.blob.{given['endpointsuffix']}")
    if "sharedaccesssignature" in given and "blobendpoint" in given:
        # obstore wants an account's name, though a shared access signature does not use it.
        given.setdefault("accountname", urlsplit(given["blobendpoint"]).netloc.partition(".")[0])
    return {setting: given[name] for name, setting in _AZURE_SETTINGS.items() if name in given}


def _contents(path: str | Path, what: str) -> bytes:
    """Read a file of settings. Its absence must not be taken for that of an object."""
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise OSError(f"cannot read {what}, {path}: {error.strerror}") from None
