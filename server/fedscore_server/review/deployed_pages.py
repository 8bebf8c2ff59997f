"""The pages of deployed scores: who has which version, the alarms, and the decisions on updates."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from fedscore.errors import InputError
from fedscore.monitoring.versions import STEP_TITLES, Alarm
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.deployments import differences, standing
from fedscore_server.monitoring.holdings import Rollout
from fedscore_server.monitoring.registry import Decision, Entry, Registry, registry_paths
from fedscore_server.review.forms.fields import Fields, Parts, signature_fields, signature_in
from fedscore_server.review.forms.state import Done, Posted, form_state, submit
from fedscore_server.review.rendering import page
from fedscore_server.review.review import Review

router = APIRouter()

_SHOWN: dict[str, Any] = {"step_titles": STEP_TITLES, "differences": differences}
_DECIDED = {"approve": "approved", "reject": "rejected"}
_SIGNATURE = "the name and reason"


@dataclass(frozen=True)
class Deployment:
    """One study's registry as it stands. Only a coordinator's has a `rollout`, and only that can be changed."""

    key: str
    entries: list[Entry]
    alarms: list[Alarm]
    decisions: list[Decision]
    warnings: list[tuple[str, int, str, str]]
    rollout: Rollout | None
    standing: str

    @property
    def current(self) -> Entry:
        return next(each for each in self.entries if each.state == "deployed")

    @property
    def waiting(self) -> list[Entry]:
        return [each for each in self.entries if each.state == "waiting"]

    def holders(self, entry: Entry) -> int:
        """How many of the hospitals that take part still have this version."""
        return sum(each.version == entry.version.number for each in self.rollout.expected) if self.rollout else 0

    def alarm_behind(self, entry: Entry) -> Alarm | None:
        """The alarm that put a version forward, if one did."""
        return next((each for each in self.alarms if each.candidate == entry.version.number), None)


def _coordinator(request: Request) -> CoordinatorDirectory | None:
    folder: Path = request.app.state.registries
    return CoordinatorDirectory(folder) if (folder / "charter.json").exists() else None


def _paths(request: Request) -> dict[str, Path]:
    return {path.stem: path for path in registry_paths(request.app.state.registries)}


def _deployments(request: Request) -> Iterator[Deployment]:
    coordinator_dir = _coordinator(request)
    for key, path in _paths(request).items():
        with Registry(path, read_only=not coordinator_dir) as registry, registry.transaction():
            if not registry.current_decision():
                continue
            rollout, watched = None, ""
            if coordinator_dir and (proposal := coordinator_dir.proposals().get(key)):
                rollout = Rollout.of(coordinator_dir, registry, proposal)
                watched = standing(coordinator_dir, registry, proposal)
            records = registry.entries(), registry.alarms(), registry.history(), registry.warnings()
        yield Deployment(key, *records, rollout, watched)


@contextmanager
def _deciding(request: Request, study: str) -> Iterator[Registry]:
    if not (coordinator_dir := _coordinator(request)):
        raise InputError("this is the record of a replay, in which nothing can be changed")
    if not (path := _paths(request).get(study)):
        raise InputError("there is no such deployed score")
    if proposal := coordinator_dir.proposals().get(study):
        coordinator_dir.check_not_retired(proposal)
    with Registry(path) as registry, registry.transaction():
        yield registry


def _decision_parts(deployments: list[Deployment]) -> Parts:
    waiting = [(each.key, entry.version.number) for each in deployments if each.rollout for entry in each.waiting]
    return {
        f"{_SIGNATURE} for version {number} of study {key[:8]}": signature_fields(f"-{key}-{number}")
        for key, number in waiting
    }


@router.get("/deployed")
def deployed(request: Request) -> Response:
    """Each study's hospitals, versions, alarms and decisions."""
    found = list(_deployments(request))
    form = form_state(request, _decision_parts(found))
    coordinator_dir = _coordinator(request)
    command = _deploying(request.app.state.review, coordinator_dir) if coordinator_dir else None
    return page(request, "deployed", form, deployments=found, coordinator=coordinator_dir, command=command, **_SHOWN)


def _deploying(review: Review | None, coordinator_dir: CoordinatorDirectory) -> str | None:
    """The command that deploys the chosen score from any folder, if one has been chosen."""
    if not (review and review.log_file.read().choices):
        return None
    chosen, folder = (shlex.quote(str(path.resolve())) for path in (review.log_file.chosen, coordinator_dir.path))
    return f"fedscore server deploy {chosen} --folder {folder}"


@router.post("/deployed")
def decide(request: Request, posted: Posted) -> Response:
    """Approve or reject an update. The button names the act, the study and the version."""
    parts = _decision_parts(list(_deployments(request)))

    def action(pressed: str, fields: Fields) -> Done:
        match pressed.split():
            case ["approve" | "reject" as act, study, number] if number.isdecimal():
                with _deciding(request, study) as registry:
                    decision = registry.approve if act == "approve" else registry.reject
                    decision(int(number), *signature_in(fields, of := f"-{study}-{number}"))
                used = [name for name, part in parts.items() if part == signature_fields(of)]
                return Done(used=used, notes=[f"You have {_DECIDED[act]} version {number}."])
        raise InputError("there is no such decision")

    return submit(request, posted, parts, action)


def _version(request: Request, study: str, number: int) -> tuple[Deployment, Entry, Parts]:
    for each in _deployments(request):
        for entry in each.entries:
            if (each.key, entry.version.number) == (study, number):
                is_restorable = each.rollout and entry.state == "retired"
                return each, entry, {_SIGNATURE: signature_fields()} if is_restorable else {}
    raise HTTPException(404, "there is no such version")


@router.get("/deployed/{study}/{number}")
def version_page(request: Request, study: str, number: int) -> Response:
    """Any version, with its evidence and how it differs from the current one."""
    deployment, entry, parts = _version(request, study, number)
    return page(request, "version", form_state(request, parts), study=deployment, entry=entry, **_SHOWN)


@router.post("/deployed/{study}/{number}")
def roll_back(request: Request, study: str, number: int, posted: Posted) -> Response:
    """Roll back to this version. The button names the version that it was compared with."""
    *_, parts = _version(request, study, number)

    def action(pressed: str, fields: Fields) -> Done:
        with _deciding(request, study) as registry:
            if pressed != f"roll back from {(current := registry.deployed().number)}":
                raise InputError(f"nothing was decided, since version {current} has been deployed meanwhile")
            registry.roll_back(*signature_in(fields), to=number)
        return Done("deployed", list(parts), [f"You have rolled back to version {number}."])

    return submit(request, posted, parts, action)
