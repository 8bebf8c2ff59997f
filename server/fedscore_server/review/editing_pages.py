"""The pages for editing a score, and for searching again under new constraints."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from fedscore.development.editing.card_items import card_items, compounds
from fedscore.errors import FedscoreError
from fedscore.scores.printing.layout import summands
from fedscore_server.review.forms import Fields, card_draft, constrained_study, formula_draft, search_fields
from fedscore_server.review.rendering import Posted, page, submit
from fedscore_server.review.review import NO_SITES, Candidate, Review
from fedscore_server.review.score_pages import Named, Reviewed, candidate

router = APIRouter()


@router.get("/scores/{label}/edit")
def editor(request: Request, review: Reviewed, one: Named) -> Response:
    """The form for editing a score."""
    return _editor(request, review, one, {}, None)


@router.post("/scores/{label}/edit")
def edit(request: Request, review: Reviewed, one: Named, fields: Posted) -> Response:
    """Refit an edited score across the sites, and open the edit."""

    def action() -> str:
        draft = formula_draft if fields.get("do") == "formula" or not one.score.has_points else card_draft
        return f"scores/{review.edit(one, draft(one, fields))}/edit"

    return submit(request, action, lambda error: _editor(request, review, one, fields, error))


def _editor(
    request: Request, review: Review, one: Candidate, fields: Fields, problem: FedscoreError | None
) -> Response:
    score, binning, is_card = one.score, one.result.binning, one.score.has_points
    return page(
        request,
        "edit",
        one=one,
        binning=binning,
        card_items=card_items(score, binning) if is_card else [],
        compounds=compounds(score) if is_card else {},
        formula="" if is_card else "\n".join(summands(score)),
        fields=fields,
        problem=problem,
        unasked=None if review.sites else NO_SITES,
    )


@router.get("/search")
def search_page(request: Request, review: Reviewed, score: str | None = None) -> Response:
    """The form for a further search."""
    if review.searching and not review.searching.over:
        return RedirectResponse(f"{request.app.state.root}/searching")
    parent = origin = candidate(review, score) if score else None
    while origin and origin.edit:
        origin = candidate(review, origin.edit.parent)
    study = (parent.result if parent else review.results()[-1]).study
    return page(request, "search", study=study, parent=parent, fields=search_fields(parent, study, origin))


@router.post("/search")
def search(request: Request, review: Reviewed, fields: Posted, score: str | None = None) -> Response:
    """Start a further search."""
    parent = candidate(review, score) if score else None
    study = (parent.result if parent else review.results()[-1]).study

    def action() -> str:
        review.search_again(constrained_study(parent, study, fields))
        return "searching"

    return submit(
        request, action, lambda error: page(request, "search", study=study, parent=parent, fields=fields, problem=error)
    )


@router.get("/searching")
def progress(request: Request, review: Reviewed) -> Response:
    """How far the search has come, until its front or its error can be shown."""
    root, searching = request.app.state.root, review.searching
    if not searching or searching.found:
        return RedirectResponse(f"{root}/?search={len(review.results())}")
    if searching.problem:
        fields = search_fields(None, searching.study, None)
        return page(request, "search", study=searching.study, parent=None, fields=fields, problem=searching.problem)
    return page(request, "searching", searching=searching)
