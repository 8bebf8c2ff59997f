"""Sentences follow from the rule and the figures that were used."""

from dataclasses import replace

import pytest

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.development.recommendation import reason_for, smallest_near_best
from fedscore.federation.local import LocalConsortium
from fedscore.report.front import front_section
from fedscore.report.methods import checklist, methods_section
from fedscore.report.subject import Subject
from fedscore.report.summary import summary
from fedscore.scores.front import Member
from fedscore.scores.performance import Estimate
from fedscore.search.budgets import Budget
from fedscore.validation.external.validate import validate


@pytest.fixture(scope="module")
def developed(draw, study):
    def of(kind="binary", **search):
        declared = study(kind, search={"forms": ["card"], "max_terms": 3} | search)
        result = develop(LocalConsortium(declared, read_sites(declared, draw(500, 0)), 0), declared, 0)
        return Subject(result.score, result.validation, declared, result.front)

    return of


@pytest.fixture(scope="module")
def tested(draw, study, formula):
    return Subject(formula(), validate(formula(), study(), draw(900, 1)).validation, study())


def with_site_aucs(subject, *offsets):
    """The subject, with each site's AUC so far from the whole's."""
    validation = subject.validation
    whole, forest = validation.performance.headline[1].value, validation.by_site
    sites = tuple(
        site.model_copy(update={"figures": site.figures | {"auc": Estimate.around(whole + offset, 0.02**2)}})
        for site, offset in zip(forest.sites, offsets, strict=True)
    )
    changed = validation.model_copy(update={"by_site": forest.model_copy(update={"sites": sites})})
    return replace(subject, validation=changed)


def test_a_card_that_is_within_noise_of_the_best_is_not_said_to_keep_more_than_it_does(card, formula):
    small, large = Member(label="a", score=card(), loss=1, gain=4.6), Member(label="b", score=formula(), loss=1, gain=5)
    reason = reason_for(small, [small, large])
    assert "4.6, is 92% of b's 5.0" in reason
    assert "within 1.5 of the best, at least 90% of it, and at least 95% of the best card's gain, so 4.5 or" in reason


@pytest.mark.parametrize(("rival", "expected"), [("card", "rival"), ("formula", "small")])
def test_a_slight_lead_wins_within_a_form_but_does_not_displace_a_card(card, formula, rival, expected):
    small = Member(label="small", score=card(), loss=1, gain=14)
    other = Member(label="rival", score={"card": card, "formula": formula}[rival](), loss=1, gain=15.2)
    members = {Budget("card", 1): small, Budget(rival, 9): other}
    assert members[smallest_near_best(members)].label == expected


def test_a_formula_is_set_against_the_best_card(card, formula):
    members = [Member(label="c", score=card(), loss=1, gain=80), Member(label="f", score=formula(), loss=1, gain=100)]
    reason = reason_for(members[1], members)
    assert "97% of the best, so 97.0 or more" in reason
    assert "preferred from 95.0; the best card gains 80.0" in reason


@pytest.mark.parametrize(
    ("search", "said"),
    [({}, "the smallest card"), ({"select": "best"}, "lowest training loss"), ({"forms": ["linear"]}, "no choice")],
)
def test_the_report_gives_the_rule_that_was_used(developed, search, said):
    subject = developed(**search)
    text = front_section(subject).parts[0]
    assert said in text
    assert ("gain" in text) == (not search)


def test_a_site_that_beats_the_whole_is_not_called_worst(tested):
    assert summary(with_site_aucs(tested, 0.03, 0.01, 0.02))[3].startswith("It tells patients apart no worse")


def test_a_site_that_was_left_out_is_set_against_the_whole_on_the_same_basis(tested):
    subject = with_site_aucs(tested, 0.03, 0.01, 0.06)
    whole = subject.validation.performance
    better = Estimate(value=whole.headline[1].value + 0.04)
    update = {"leaving_sites_out": whole.model_copy(update={"within_site": {"auc": better}})}
    sentence = summary(replace(subject, validation=subject.validation.model_copy(update=update)))[3]
    assert f"left out of the search, its AUC is {better.text()} in all: it does worst at site 1" in sentence


@pytest.mark.parametrize(("offset", "chance"), [(-0.01, True), (-0.1, False)])
def test_a_worse_site_is_named_with_whether_it_may_be_chance(tested, offset, chance):
    clause = summary(with_site_aucs(tested, 0.03, offset, 0.02))[3].split(", and ")[0]
    assert clause.startswith("It does worst at site 1")
    assert ("may be chance" in clause) == chance


def test_a_score_that_ranks_backwards_is_not_called_too_extreme(draw, study, formula):
    score = formula(scale=-1, intercept=4)
    subject = Subject(score, validate(score, study(), draw(900, 1)).validation, study())
    assert "ran the wrong way" in summary(subject)[2]


def test_the_events_of_an_ordinal_outcome_are_named_by_their_grade(developed):
    subject = developed("ordinal")
    assert f"had grade {subject.score.link.main} or higher" in summary(subject)[0]


def test_a_time_to_event_is_never_said_to_be_fitted_on_one_baseline(developed):
    assert "each site's own baseline" in methods_section(developed("survival", baseline="common")).parts[1]


def test_the_checklist_has_the_items_for_each_kind_of_study(developed, tested):
    both, development, evaluation = (
        {item.number for item in checklist(each, ())} for each in (developed(), developed(select="best"), tested)
    )
    assert both - evaluation == {"9a", "12a–c", "15", "22", "27a–b"}
    assert both - development == {"12f", "12g", "20c", "24"}
    assert "13" in development & evaluation
