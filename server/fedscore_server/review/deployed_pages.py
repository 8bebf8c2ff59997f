"""The page of deployed scores, their alarms, and the decisions on updates."""

from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from fedscore.errors import FedscoreError, InputError
from fedscore.monitoring.changes import changes
from fedscore.monitoring.versions import STEP_TITLES, Alarm
from fedscore_server.monitoring.registry import Decision, Entry, Registry, registry_paths
from fedscore_server.review.forms import Fields
from fedscore_server.review.rendering import Posted, page, submit

router = APIRouter()


@dataclass(frozen=True)
class Deployment:
    """One study's registry as it stands."""

    key: str
    entries: list[Entry]
    alarms: list[Alarm]
    decisions: list[Decision]
    warnings: list[tuple[str, int, str, str]]


def _deployment(path: Path) -> Deployment:
    with Registry(path) as registry, registry.transaction():
        return Deployment(path.stem, registry.entries(), registry.alarms(), registry.history(), registry.warnings())


@router.get("/deployed")
def deployed(request: Request) -> Response:
    """Each study's versions, alarms and decisions."""
    return _deployed(request, {}, None)


def _deployed(request: Request, fields: Fields, problem: FedscoreError | None) -> Response:
    found = [each for each in map(_deployment, registry_paths(request.app.state.registries)) if each.entries]
    return page(
        request, "deployed", deployments=found, step_titles=STEP_TITLES, changes=changes, fields=fields, problem=problem
    )


@router.post("/deployed")
def decide(request: Request, fields: Posted) -> Response:
    """Approve or reject an update, or roll back to an earlier version."""
    paths = {path.stem: path for path in registry_paths(request.app.state.registries)}
    if fields.get("study") not in paths or not fields.get("version", "").isdecimal():
        raise HTTPException(404, "there is no such version")
    version, by, reason = int(fields["version"]), fields.get("by", ""), fields.get("reason", "")

    def action() -> str:
        if not reason.strip():
            raise InputError("a decision needs a reason")
        with Registry(paths[fields["study"]]) as registry:
            match fields.get("do"):
                case "approve":
                    registry.approve(version, by, reason)
                case "reject":
                    registry.reject(version, by, reason)
                case "roll back":
                    registry.roll_back(by, reason, to=version)
        return "deployed"

    return submit(request, action, lambda error: _deployed(request, fields, error))
