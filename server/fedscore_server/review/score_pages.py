"""The pages for the front, one score, two scores side by side, and one patient."""

from typing import Annotated, Any, TypeAlias

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from fedscore.errors import FedscoreError, InputError
from fedscore.fitting.design import designs_of
from fedscore.scores.bedside.explanation_text import explanation_blocks, result_sentences
from fedscore.scores.bedside.importance import importance
from fedscore.scores.exports import TARGETS
from fedscore.scores.exports.inputs import inputs
from fedscore_server.review.forms import MOST_BANDS, Fields, bands_of
from fedscore_server.review.front_figures import linked_figures
from fedscore_server.review.rendering import Posted, page, submit
from fedscore_server.review.review import Candidate, Review, labelled

router = APIRouter()

_SUFFIXES = {"text": "txt", "markdown": "md", "latex": "tex", "python": "py", "r": "R"}


def _review(request: Request) -> Review:
    review: Review = request.app.state.review
    return review


Reviewed: TypeAlias = Annotated[Review, Depends(_review)]


def candidate(review: Reviewed, label: str) -> Candidate:
    """The score with this label, or else a 404."""
    if not (found := review.candidates().get(label)):
        raise HTTPException(404, f"there is no score {label!r}")
    return found


Named: TypeAlias = Annotated[Candidate, Depends(candidate)]


@router.get("/")
def front(request: Request, review: Reviewed, search: int = 1) -> Response:
    """The front of one search, as figures and a table, with the edits and the choices so far."""
    results = review.results()
    if not 1 <= search <= len(results):
        raise HTTPException(404, f"there is no search {search}")
    result, edits = results[search - 1], [each for each in review.candidates().values() if each.edit]
    labels = {each.label: labelled(search - 1, each.label) for each in result.front.listed}
    addresses = {label: f"{request.app.state.root}/scores/{name}" for label, name in labels.items()}
    shown = {"result": result, "labels": labels, "figures": linked_figures(result, addresses), "edits": edits}
    return page(request, "front", **shown, search=search, searches=len(results), choices=review.log_file.read().choices)


@router.get("/compare")
def compare(request: Request, review: Reviewed, score: Annotated[list[str], Query(default_factory=list)]) -> Response:
    """Two scores side by side."""
    if len(score) != 2:
        raise InputError("go back, and tick two scores to compare")
    pair = [candidate(review, label) for label in score]
    return page(request, "compare", pair=pair, on_synthetic=review.work.on_synthetic([one.score for one in pair]))


@router.get("/scores/{label}")
def score_page(request: Request, review: Reviewed, one: Named) -> Response:
    """One score, with its bands and its exports."""
    return _score_page(request, review, one, {})


def _score_page(request: Request, review: Review, one: Candidate, typed: Fields, **shown: Any) -> Response:
    review_log = review.log_file.read()
    percent = 100 if one.score.link.quantity == "risk" else 1
    fields: dict[str, str] = {}
    for place, band in enumerate(one.score.bands):
        start = "".join(f"{percent * value:.10g}" for value in band.starts.values())
        fields |= {f"band-{place}": band.name, f"from-{place}": start, f"action-{place}": band.action or ""}
    return page(
        request,
        "score",
        one=one,
        fields=fields | dict(typed),
        shares=importance(one.score, designs_of(one.context).synthetic),
        tree=review_log.trees[-1] if review_log.trees else None,
        first=review.results()[0],
        choice=review_log.choices[-1] if review_log.choices else None,
        targets=TARGETS,
        most_bands=MOST_BANDS,
        **shown,
    )


@router.post("/scores/{label}")
def score_form(request: Request, review: Reviewed, one: Named, fields: Posted) -> Response:
    """Set a score's bands, choose it, or grow the tree."""

    def action() -> str:
        match fields.get("do"):
            case "bands":
                review.set_bands(one, bands_of(one.score, fields))
            case "choose":
                review.choose(one, fields.get("by", ""), fields.get("reason", ""))
            case "tree":
                review.tree()
        return f"scores/{one.label}"

    return submit(request, action, lambda error: _score_page(request, review, one, fields, problem=error))


@router.get("/scores/{label}/export/{to}")
def download(one: Named, to: str) -> Response:
    """A score's file, or one of its exports."""
    return _file(one.score.to_json() if to == "json" else one.score.export(to), f"{one.label}.{_SUFFIXES.get(to, to)}")


@router.get("/tree")
def tree_card(request: Request, review: Reviewed, download: bool = False) -> Response:
    """The last risk tree beside its equivalent card, or the file of that card."""
    if not (trees := review.log_file.read().trees):
        return RedirectResponse(f"{request.app.state.root}/")
    card = trees[-1].card()
    if download:
        return _file(card.to_json(), "tree-card.json")
    return page(request, "tree", tree=trees[-1], card=card, first=review.results()[0])


@router.api_route("/scores/{label}/patient", methods=["GET", "POST"])
def patient(request: Request, one: Named, fields: Posted) -> Response:
    """A patient's values come in a form's body, so that they stay out of the browser's history."""
    shown = {"one": one, "fields": fields, "inputs": inputs(one.score)}
    unmeasured = {name: "NA" for name in one.score.scored_when_missing if fields.get(f"unmeasured-{name}")}
    given = {
        key.removeprefix("value-"): text for key, text in fields.items() if key.startswith("value-") and text.strip()
    }
    try:
        explained = one.score.explain(given | unmeasured)
    except FedscoreError as error:
        return page(request, "patient", **shown, problem=error, explained=None)
    verdict = result_sentences(explained)
    blocks = [block for block in explanation_blocks(explained) if block not in verdict]
    return page(request, "patient", **shown, explained=explained, verdict=verdict, blocks=blocks)


def _file(text: str, name: str) -> Response:
    return Response(text, media_type="text/plain", headers={"Content-Disposition": f'attachment; filename="{name}"'})
