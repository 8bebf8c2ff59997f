"""What `fedscore client budget` prints, and what `client show` says of a study's guarantee and its cost."""

from collections.abc import Iterator
from fractions import Fraction

from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.accounting import colluders, rho_of, study_rho
from fedscore.federation.privacy.accounts import ALL, Account, accounts_of, total_epsilon, totals
from fedscore.study.privacy import DEFAULT_DELTA
from fedscore_client.directory import SiteDirectory

_EXACT = (
    "This study is exact: it adds no noise, and has no guarantee of privacy. Single patients' values and outcomes can "
    "be worked out from its totals. Approve it only if you trust the coordinator and its reviewers as if they held "
    "your rows, pseudonymised."
)


def guarantee(site_dir: SiteDirectory, proposal: Proposal) -> Iterator[str]:
    """A study's guarantee in plain words, and what it adds to the hospital's total, a paragraph each."""
    study = proposal.study
    if not (study.is_private and study.privacy):
        yield _EXACT
        return
    unit = "each patient, with all their rows" if study.patient else "each row, since the study names no patient id"
    yield (
        f"This study is differentially private, with ε = {study.privacy.epsilon:g} and δ = {study.privacy.delta:g}, "
        f"for {unit}. The hospitals add random noise, which limits how surely anyone can tell from their answers "
        "whether one patient took part; the smaller ε is, the less surely. Your client enforces this whatever is "
        f"asked, and it holds even with {colluders(len(proposal.roster))} of the other hospitals on the "
        "coordinator's side."
    )
    yield (
        "It does not cover what the study file says, your decisions, how long your replies take, or a stop because a "
        "column seems to be in another unit. A coordinator that cheats can aim those last two at one patient. A column "
        "under `confirmed_units` in your policy never causes such a stop. The manual's Privacy page lists all that "
        "stays outside."
        + ("" if proposal.continues else " The study is answered from a copy of your table as you approve it.")
    )
    if not proposal.continues:
        yield _cost_of_study(site_dir, proposal)
    if study.date:
        yield _cost_of_monitoring(site_dir, proposal)


def _cost_of_study(site_dir: SiteDirectory, proposal: Proposal) -> str:
    accounts, rho = site_dir.ledger.accounts(), study_rho(proposal.study)
    own = accounts.get(proposal.digest)
    committed = totals(accounts.values(), own.population if own else "")[1]
    added = rho - float(own.committed) if own else rho
    before, after = total_epsilon(committed), total_epsilon(float(committed) + added)
    change = f"Approving takes your total over all studies from ε = {before:.2f} to {after:.2f}"
    return (
        change if added else f"With this study, your total over all studies is ε = {after:.2f}"
    ) + f", and your policy's `most_epsilon` is {site_dir.policy().most_epsilon:g}."


def _cost_of_monitoring(site_dir: SiteDirectory, proposal: Proposal) -> str:
    known, population = site_dir.ledger.accounts(), site_dir.monitoring_decision(proposal).population
    in_full = {each.name: each.model_copy(update={"state": "open"}) for each in accounts_of(proposal, population)}
    rho, most = totals((known | in_full).values(), population)[1], site_dir.policy().most_epsilon
    text = (
        "Monitoring a deployed score counts as one more such study, however long it lasts and whatever its roster. "
        f"From its first batch your total is ε = {total_epsilon(rho):.2f}"
    )
    if rho > rho_of(most, DEFAULT_DELTA):
        return (
            f"{text}. That is over your policy's `most_epsilon` of {most:g}, so your client would refuse the batches."
        )
    return f"{text}, within your policy's `most_epsilon` of {most:g}."


def budget(site_dir: SiteDirectory) -> Iterator[str]:
    """What the hospital has spent, and on what, a line each."""
    accounts, most = site_dir.ledger.accounts().values(), site_dir.policy().most_epsilon
    yield f"The policy's `most_epsilon` is {most:g}. Totals are at δ = {DEFAULT_DELTA:g}. Budgets add up in ρ, not ε."
    if any(each.snapshot and each.spent for each in accounts):
        yield "Each patient is in training or held out, so only the larger of those two charges counts."
    for population in sorted({"", *(each.population for each in accounts)}):
        spent, committed = totals(accounts, population)
        yield ""
        yield (
            f"{f'The separate population {population!r}' if population else 'Your patients'}: "
            f"ε = {total_epsilon(spent):.2f} spent, and {total_epsilon(committed):.2f} if all that is approved is spent"
        )
        for account in (each for each in accounts if each.population == population):
            yield f"  {account.label}: {_state(account)}"
            yield from (f"    ρ = {float(rho):.4f} on {name}" for name, rho in _counters(account))
    for digest, proposal in site_dir.proposals().items():
        if not proposal.study.is_private and (decision := site_dir.decision(digest)).table:
            yield f"\n{proposal.label} is exact, and {decision.stance}. No budget bounds what it has given away."


def _state(account: Account) -> str:
    if account.restored:
        return f"counted as fully spent (ρ = {account.limit:.4f}), since this folder was restored from a backup"
    spent = f"{float(account.cost) / account.limit:.0%} spent (ρ = {float(account.cost):.4f} of {account.limit:.4f})"
    return {"dormant": "not begun", "open": spent, "closed": f"{spent}, and closed"}[account.state]


def _counters(account: Account) -> Iterator[tuple[str, Fraction]]:
    """A study's counters. Of a deployment's many, only the largest is shown."""
    parts = {name: rho for name, rho in account.spent.items() if name != ALL}
    if ALL in account.spent and not account.restored:
        yield "all patients", account.spent[ALL]
    if account.snapshot:
        yield from ((f"the {name} patients", rho) for name, rho in parts.items())
    elif parts:
        yield "the batch that cost most", max(parts.values())
