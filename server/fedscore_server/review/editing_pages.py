"""The pages for editing a score, and for searching again under new constraints."""

from fastapi import APIRouter, Request, Response

from fedscore.development.editing.card_items import addable_items, compounds
from fedscore.development.editing.typed import example_condition
from fedscore_server.review.forms.constraints import LIMITS, constrained_study, search_fields
from fedscore_server.review.forms.editor import USED_BY, card_draft, editor_parts, formula_draft, shown_items
from fedscore_server.review.forms.fields import Fields, Parts
from fedscore_server.review.forms.state import Done, Posted, form_state, submit
from fedscore_server.review.rendering import page
from fedscore_server.review.review import NO_SITES, Candidate, Review
from fedscore_server.review.score_pages import Named, Reviewed, candidate, front_address

router = APIRouter()


@router.get("/scores/{label}/edit")
def editor(request: Request, review: Reviewed, one: Named) -> Response:
    """The form for editing a score."""
    score, binning, is_card = one.score, one.result.binning, one.score.has_points
    form, conditions = form_state(request, editor_parts(one)), compounds(score) if is_card else {}
    return page(
        request,
        "edit",
        form,
        one=one,
        binning=binning,
        card_items=shown_items(one, form.fields) if is_card else {},
        addable=addable_items(score, binning) if is_card else [],
        compounds=conditions,
        joined={name for term in conditions for name in term.variables},
        example=example_condition(binning),
        unasked=None if review.sites else NO_SITES,
    )


@router.post("/scores/{label}/edit")
def edit(request: Request, review: Reviewed, one: Named, posted: Posted) -> Response:
    """Refit an edited score across the sites, and open the edit."""

    def action(pressed: str, fields: Fields) -> Done:
        if pressed == "formula" or not one.score.has_points:
            draft, used = formula_draft(one, fields), USED_BY["formula"]
        else:
            draft = card_draft(one, fields, refit=pressed == "refit")
            used = USED_BY["refit" if draft.refit else "keep"]
        earlier, label = review.candidates(), review.edit(one, draft)
        notes = [f"That is the same as {label}, so the hospitals were not asked again."] * (label in earlier)
        return Done(f"scores/{label}/edit", used, notes)

    return submit(request, posted, editor_parts(one), action)


def _search_parts(review: Review, parent: Candidate | None) -> Parts:
    study = (parent.result if parent else review.results()[-1]).study
    return {"the constraints": search_fields(parent, study, parent.origin if parent else None)}


@router.get("/search")
def search_page(request: Request, review: Reviewed, score: str | None = None) -> Response:
    """The form for a further search."""
    parent = candidate(review, score) if score else None
    form = form_state(request, _search_parts(review, parent))
    return page(request, "search", form, study=review.results()[0].study, parent=parent, limits=LIMITS)


@router.post("/search")
def search(request: Request, review: Reviewed, posted: Posted, score: str | None = None) -> Response:
    """Run a further search, or open the one that has been run under the same constraints."""
    parent = candidate(review, score) if score else None

    def action(pressed: str, fields: Fields) -> Done:
        study = constrained_study(parent, review.results()[0].study, fields)
        if (earlier := review.search_under(study)) is not None:
            return Done(front_address(earlier), notes=["This search has been run already, so it was not run again."])
        return Done(front_address(review.search_again(study, parent.label if parent and fields["start"] else None)))

    return submit(request, posted, _search_parts(review, parent), action)
