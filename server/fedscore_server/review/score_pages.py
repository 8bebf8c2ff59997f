"""The pages for the front, one score, two scores side by side, and one patient."""

from contextlib import suppress
from typing import Annotated, Any, TypeAlias
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from fedscore.errors import FedscoreError, InputError
from fedscore.fitting.design import designs_of
from fedscore.scores.bedside.explanation_text import explanation_blocks, result_sentences
from fedscore.scores.bedside.importance import importance
from fedscore.scores.exports import TARGETS
from fedscore.scores.exports.inputs import inputs
from fedscore.scores.printing.layout import heading
from fedscore.terms.grammar import digits
from fedscore_server.review.forms.bands import MOST_BANDS, band_fields, bands_of, empty_bands
from fedscore_server.review.forms.constraints import constraint_phrases
from fedscore_server.review.forms.fields import Fields, Parts, is_changed, number_in, signature_fields, signature_in
from fedscore_server.review.forms.state import Done, Posted, form_state, submit
from fedscore_server.review.front_figures import linked_figures
from fedscore_server.review.rendering import page
from fedscore_server.review.review import Candidate, Review, labelled

router = APIRouter()

_SUFFIXES = {"text": "txt", "markdown": "md", "latex": "tex", "python": "py", "r": "R"}
_BANDS, _SIGNATURE = "the bands", "the name and reason"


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


def front_address(search: int) -> str:
    """The front of a search, counted from 0, below the root."""
    return f"?search={search + 1}"


def _front_parts(review: Review) -> Parts:
    return {"the ticks": {f"compare-{label}": "" for label in review.candidates()}}


@router.get("/")
def front(request: Request, review: Reviewed, search: int = 1) -> Response:
    """The front of one search, as figures and a table, with its edits and the choices so far."""
    results, review_log = review.results(), review.log_file.read()
    if not 1 <= search <= len(results):
        raise HTTPException(404, f"there is no search {search}")
    result, root = results[search - 1], request.app.state.root
    addresses = {each.label: f"{root}/scores/{labelled(search - 1, each.label)}" for each in result.front.listed}
    if search not in (figures := request.app.state.figures):
        figures[search] = linked_figures(result, addresses)
    return page(
        request,
        "front",
        form_state(request, _front_parts(review)),
        result=result,
        search=search - 1,
        figures=figures[search],
        candidates=list(review.candidates().values()),
        constraints=[constraint_phrases(results[0].study, each.study) for each in results],
        choices=review_log.choices,
    )


@router.post("/")
def front_form(request: Request, review: Reviewed, posted: Posted) -> Response:
    """Compare the two scores that are ticked, or put an edit away or bring it back."""

    def action(pressed: str, fields: Fields) -> Done:
        act, _, label = pressed.rpartition(" ")
        if act in ("put away", "bring back"):
            review.put_away(label, act == "put away")
            return Done()
        if len(ticked := [label for label in review.candidates() if fields.get(f"compare-{label}")]) != 2:
            raise InputError(f"tick two scores to compare; you have ticked {len(ticked) or 'none'}")
        return Done(f"compare?{urlencode({'score': ticked}, doseq=True)}")

    return submit(request, posted, _front_parts(review), action)


@router.get("/compare")
def compare(request: Request, review: Reviewed, score: Annotated[list[str], Query(default_factory=list)]) -> Response:
    """Two scores side by side."""
    if len(score) != 2:
        raise InputError("tick two scores on the front to compare them")
    pair = [candidate(review, label) for label in score]
    return page(request, "compare", pair=pair, on_synthetic=review.work.on_synthetic([one.score for one in pair]))


def _score_parts(one: Candidate) -> Parts:
    return {_BANDS: band_fields(one.score), _SIGNATURE: signature_fields()}


@router.get("/scores/{label}")
def score_page(request: Request, review: Reviewed, one: Named) -> Response:
    """One score, with its bands and its exports."""
    review_log = review.log_file.read()
    return page(
        request,
        "score",
        form_state(request, _score_parts(one)),
        one=one,
        shares=importance(one.score, designs_of(one.context).synthetic),
        tree=review_log.trees[-1] if review_log.trees else None,
        first=review.results()[0],
        choice=review_log.choices[-1] if review_log.choices else None,
        chosen_file=review.log_file.chosen.resolve(),
        targets=TARGETS,
        most_bands=MOST_BANDS,
        empty_bands=empty_bands(one.score),
    )


@router.post("/scores/{label}")
def score_form(request: Request, review: Reviewed, one: Named, posted: Posted) -> Response:
    """Set a score's bands, choose it with the bands that the page holds, grow the tree or turn that into a card."""
    parts = _score_parts(one)

    def action(pressed: str, fields: Fields) -> Done:
        if pressed == "tree":
            review.tree()
            return Done(used=())
        if pressed == "tree card":
            review.tree_card(review.log_file.read().trees[-1])
            return Done("tree", used=())
        signature = signature_in(fields) if pressed == "choose" else None
        notes = []
        if is_changed(parts[_BANDS], fields):
            review.set_bands(one, bands := bands_of(one.score, fields))
            notes.append(f"The bands are now: {', '.join(band.name for band in bands) or 'none'}.")
        if signature:
            review.choose(review.candidates()[one.label], *signature)
        return Done(used=list(parts) if signature else [_BANDS], notes=notes)

    return submit(request, posted, parts, action)


@router.get("/scores/{label}/export/{to}")
def download(one: Named, to: str) -> Response:
    """A score's file, or one of its exports."""
    return _file(one.score.to_json() if to == "json" else one.score.export(to), f"{one.label}.{_SUFFIXES.get(to, to)}")


@router.get("/tree")
def tree_card(request: Request, review: Reviewed, download: bool = False) -> Response:
    """The last risk tree beside its equivalent card, or the file of that card."""
    if not (trees := review.log_file.read().trees):
        return RedirectResponse(f"{request.app.state.root}/")
    card = review.tree_card(trees[-1])
    if download:
        return _file(card.to_json(), "tree-card.json")
    return page(request, "tree", tree=trees[-1], card=card, first=review.results()[0])


def _patient_parts(one: Candidate) -> Parts:
    values = {f"value-{each.name}": "" for each in inputs(one.score)}
    return {"the patient": values | {f"unmeasured-{name}": "" for name in one.score.scored_when_missing}}


@router.get("/scores/{label}/patient")
def patient(request: Request, one: Named) -> Response:
    """The score worked out for the patient in the form."""
    form = form_state(request, _patient_parts(one))
    shown: dict[str, Any] = {"one": one, "inputs": inputs(one.score), "explained": None}
    given = {each.name: text for each in inputs(one.score) if (text := form.fields[f"value-{each.name}"].strip())}
    unmeasured = {name: "NA" for name in one.score.scored_when_missing if form.fields[f"unmeasured-{name}"]}
    try:
        if both := sorted(given.keys() & unmeasured.keys()):
            raise InputError(f"{both[0]} has a value, but is ticked as not measured")
        if form.pressed:
            explained = one.score.explain(given | unmeasured)
            verdict = result_sentences(explained)
            blocks = [block for block in explanation_blocks(explained) if block not in verdict]
            shown |= {"explained": explained, "verdict": verdict, "blocks": blocks, "doubts": _unusual(one, given)}
    except FedscoreError as error:
        shown["problem"] = error
    return page(request, "patient", form, **shown)


def _unusual(one: Candidate, given: Fields) -> list[str]:
    """A remark on each value that few of the study's patients could have had, as after a slip or in another unit."""
    remarks = []
    for name, text in given.items():
        declared = one.result.binning.variables[name]
        with suppress(InputError):
            if (ends := declared.fitted) and not ends[0] <= number_in(text, name) <= ends[1]:
                usual = " to ".join(map(digits, ends))
                remarks.append(
                    f"Check {heading(name, declared)}: it is {text}, and nearly all in the study had {usual}."
                )
    return remarks


@router.post("/scores/{label}/patient")
def patient_form(request: Request, one: Named, posted: Posted) -> Response:
    """A patient's values come in a form's body, so that they stay out of the browser's history."""
    return submit(request, posted, _patient_parts(one), lambda pressed, fields: Done())


def _file(text: str, name: str) -> Response:
    return Response(text, media_type="text/plain", headers={"Content-Disposition": f'attachment; filename="{name}"'})
