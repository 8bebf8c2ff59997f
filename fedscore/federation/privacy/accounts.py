"""Privacy accounts: what a study or a deployment may spend at one hospital, and the rule for charging it."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Literal, Self

from pydantic import Field

from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal, printable
from fedscore.federation.privacy.accounting import epsilon_of, rho_of, study_rho
from fedscore.records import Record
from fedscore.study.privacy import DEFAULT_DELTA

ALL = "all"
"""The counter that stands for every counter, also those that have no name yet."""
AFRESH = "To spend more, propose it afresh with `fedscore server propose --again`; hospitals approve and charge it anew"
"""The way forward once a budget is spent."""


class Account(Record):
    """A budget in ρ, with counters over disjoint groups of patients. Its cost is that of the largest counter.

    Charges are added as fractions, so that no rounding loses any.
    """

    format: Literal[1] = 1
    name: str
    label: str
    limit: float
    state: Literal["dormant", "open", "closed"] = "open"
    """A deployment's is dormant until its first charge. One that is closed takes no more charges."""
    population: str = ""
    """Accounts add up to the policy's `most_epsilon` within each population."""
    snapshot: str = ""
    """The stored patients whose parts the counters are about."""
    restored: bool = False
    spent: dict[str, Fraction] = Field(default_factory=dict)

    @property
    def cost(self) -> Fraction:
        """The most that has been spent on any one patient."""
        parts = (rho for counter, rho in self.spent.items() if counter != ALL)
        return self.spent.get(ALL, Fraction()) + max(parts, default=Fraction())

    @property
    def left(self) -> float:
        """What a query on everyone may still spend."""
        return 0.0 if self.state == "closed" else float(Fraction(self.limit) - self.cost)

    @property
    def committed(self) -> Fraction:
        """What it may come to without a further decision by the hospital."""
        return Fraction(self.limit) if self.state == "open" else self.cost

    def charged(self, charges: Mapping[str, Fraction]) -> Self:
        """The account after these charges to its counters, or a refusal."""
        if self.restored:
            raise RefusalError(f"it was restored from a backup, so it counts this budget as spent. {AFRESH}")
        if self.state == "closed":
            raise RefusalError("it has withdrawn from this study")
        spent = self.spent | {counter: self.spent.get(counter, 0) + rho for counter, rho in charges.items()}
        after = self.model_copy(update={"spent": spent, "state": "open"})
        if after.cost > self.limit:
            raise RefusalError(
                f"the question would overdraw the privacy budget of {self.label}, of which "
                f"{float(self.cost) / self.limit:.0%} is spent. {AFRESH}"
            )
        return after

    def continuing(self, earlier: "Account") -> Self:
        """This account as approved again, with what was spent before.

        A new snapshot draws the parts anew, so any patient may have been in the part that has cost the most.
        """
        if earlier.cost and earlier.population != self.population:
            raise RefusalError(f"{self.label} has spent from the total of another population, and cannot be moved")
        spent = earlier.spent if earlier.snapshot == self.snapshot else {ALL: earlier.cost}
        state = "open" if earlier.cost else self.state
        return self.model_copy(update={"spent": spent, "restored": earlier.restored, "state": state})

    def written_off(self) -> Self:
        """The account as fully spent, since its later charges may have been lost."""
        return self.model_copy(update={"spent": {ALL: Fraction(self.limit)}, "restored": True, "state": "closed"})


def account_name(proposal: str, *, deployment: bool = False) -> str:
    """The name of the account of the study that has this digest, or of its deployment."""
    return f"{proposal} deployment" if deployment else proposal


def deployment_label(proposal: Proposal) -> str:
    """The label of the proposal that began this one's deployment."""
    return f"{printable(proposal.study.name)} ({proposal.deployment[:8]})"


def accounts_of(proposal: Proposal, population: str = "", snapshot: str = "") -> list[Account]:
    """What approving a proposal opens: a private study's account, and its deployment's if it can be monitored.

    A new roster for a deployment opens only the deployment's, which is the one that it had before.
    """
    if not proposal.study.is_private:
        return []
    limit = study_rho(proposal.study)
    study = Account(name=proposal.digest, label=proposal.label, limit=limit, population=population, snapshot=snapshot)
    name, label = account_name(proposal.deployment, deployment=True), f"the monitoring of {deployment_label(proposal)}"
    deployment = Account(name=name, label=label, limit=limit, population=population, state="dormant")
    return [study] * (not proposal.continues) + [deployment] * bool(proposal.study.date)


def total_epsilon(rho: Fraction | float) -> float:
    """The ε of a hospital's total, which is stated at the default δ whatever its studies' own are."""
    return epsilon_of(float(rho), DEFAULT_DELTA)


def totals(accounts: Iterable[Account], population: str) -> tuple[Fraction, Fraction]:
    """What a population's accounts have spent, and what they may come to."""
    among = [each for each in accounts if each.population == population]
    return sum((each.cost for each in among), Fraction()), sum((each.committed for each in among), Fraction())


def opened(known: Mapping[str, Account], accounts: Iterable[Account], most_epsilon: float) -> list[Account]:
    """Newly approved accounts with whatever they had spent, or a refusal if they could not be spent in full."""
    new = {each.name: each.continuing(known[each.name]) if each.name in known else each for each in accounts}
    for account in new.values():
        check_total(totals({**known, **new}.values(), account.population)[1], most_epsilon)
    return list(new.values())


def check_total(rho: Fraction, most_epsilon: float) -> None:
    """Refuse a total beyond the policy's `most_epsilon`."""
    if rho and rho > rho_of(most_epsilon, DEFAULT_DELTA):
        raise RefusalError(
            f"its policy sets `most_epsilon` to {most_epsilon:g}, and this would bring its total over all studies and "
            f"deployments to {total_epsilon(rho):.4g}"
        )
