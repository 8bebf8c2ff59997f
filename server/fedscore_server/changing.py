"""Changing the coordinator's address, certificate or key, which its hospitals must then be told of."""

from datetime import UTC, datetime
from pathlib import Path

from fedscore.errors import InputError
from fedscore.federation.enrolment import Charter, CharterChange, host_and_port
from fedscore.federation.identity import Keys
from fedscore.records import explained
from fedscore.storage import write_files
from fedscore_server.certificates import Credentials
from fedscore_server.directory import CoordinatorDirectory


def change_charter(
    coordinator_dir: CoordinatorDirectory,
    out: Path,
    *,
    address: str | None = None,
    credentials: Credentials | None = None,
    new_key: bool = False,
) -> Charter:
    """Store the changes, and write the signed charter for the hospitals to `out`.

    With no `credentials`, a new certificate is issued unless only the port changes.
    """
    if coordinator_dir.is_running():
        raise InputError("stop the coordinator first")
    old, keys = coordinator_dir.charter, Keys.new() if new_key else coordinator_dir.keys
    host = host_and_port(address or old.address)[0]
    if not (address and host == host_and_port(old.address)[0]):
        credentials = credentials or Credentials.issue(host)
    authority = credentials.authority if credentials else old.authority
    with explained("the consortium"):
        charter = Charter(name=old.name, address=address or old.address, identity=keys.identity, authority=authority)
    files: dict[str, str | bytes] = {"charter.json": charter.to_json(), **(credentials.files if credentials else {})}
    if new_key:
        files["key.pem"] = keys.pem()
    change = CharterChange.signed(charter, datetime.now(UTC), keys)
    write_files({out: change.to_json()} | {coordinator_dir.path / name: files[name] for name in files}, private=True)
    return charter
