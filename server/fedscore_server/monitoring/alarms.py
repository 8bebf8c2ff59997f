"""The coordinator's side of updating: it closes batches, keeps the shadow, and turns its alarms into versions."""

import secrets
from collections.abc import Iterable
from datetime import date
from typing import Literal

from fedscore.federation.rounds import Consortium
from fedscore.federation.site import one_thread
from fedscore.monitoring.batches import EARLIER, Batch, SearchRun
from fedscore.monitoring.messages import DriftReport, Level, MonitorRequest
from fedscore.monitoring.shadow.learning import learn
from fedscore.monitoring.shadow.search import Verdict, events_needed
from fedscore.monitoring.shadow.shadow import Shadow
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms
from fedscore.monitoring.shadow.updates import Update, is_out_of_date, ready_update
from fedscore.monitoring.versions import STEP_TITLES, Alarm, Evidence, Signal, Trial, Version
from fedscore.records import Record
from fedscore.scores.front import Front
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import AUTOMATIC, Decision, Registry

_STATE, _SINCE, _OFFERED = "shadow", "since", "offered"
"""The registry's keys for the state, the first day, and the terms that a version's binning offers."""
_ASKING = "asking"
"""Its key for the batch whose questions are under way."""
_WEEKS_BETWEEN_SEARCHES = 13
"""A search takes as long as a study, and finds little that the last did not until new patients have come."""
_LEVEL_DIGITS = 5
"""Significant figures of the levels in a request, which is sent often."""


class Pooling(Record):
    """All that the coordinator keeps of one deployment's monitoring."""

    format: Literal[1] = 1
    decision: int
    decided_after: int = EARLIER
    deployed_after: int = EARLIER
    since: date
    shadow: Shadow
    closed: Batch | None = None
    taken: int = EARLIER - 1
    """The last batch that was learnt from, or given up. None is asked about anew, which would be a second charge."""
    learnt_until: date | None = None
    failure: str = ""
    """Why that batch gave no totals, if it gave none."""
    wanted: int | None = None
    """The first batch for a new search, while one waits for enough patients."""
    search: SearchRun | None = None
    searched: int = EARLIER
    """The last batch that a search has used."""
    searched_until: date | None = None


class Asking(Record):
    """A batch whose questions are under way: under which roster, of whom, and from which state."""

    proposal: str
    sites: tuple[str, ...]
    run: str
    pooling: Pooling


class Alarms:
    """Follows a deployed score. Its state is in the registry, so a restart loses nothing."""

    def __init__(self, registry: Registry, study: Study) -> None:
        self.registry, self._study, self._rules = registry, study, study.monitoring
        self._parsed: dict[str, Pooling] = {}
        """The state that was stored last, by its text, since reading it again takes as long as a batch."""

    def deploy(
        self,
        score: Score,
        by: str,
        reason: str,
        since: date,
        front: Front | None = None,
        binning: Binning | None = None,
    ) -> Version:
        """Deploy a score that a person has chosen. The first day is that of the first deployment."""
        with self.registry.transaction():
            if not self.registry.current_decision():
                self.registry.remember(_SINCE, since.isoformat())
            version = self.registry.deploy(score, by, reason, front)
            if binning:
                offered = TrackedTerms.offered(score, binning, self._study.search.forbidden)
                self.registry.remember(f"{_OFFERED} {version.number}", offered.model_dump_json())
        return version

    def pooling(self) -> Pooling:
        """The state, brought up to the registry's latest decision."""
        with self.registry.transaction():
            text = self.registry.recall(_STATE)
            before = pooling = (
                self._parsed.get(text) or Pooling.model_validate_json(text) if text else self._first_pooling()
            )
            for decision in self.registry.decisions_after(pooling.decision):
                pooling = self._after(pooling, decision)
            return pooling if text and pooling is before else self._keep(pooling)

    def request(self, paused: str = "") -> MonitorRequest:
        """What every site is told."""
        with self.registry.transaction():
            pooling, version = self.pooling(), self.registry.deployed()
        shadow = pooling.shadow
        return MonitorRequest(
            decision=pooling.decision,
            decided_after=pooling.decided_after,
            deployed_after=pooling.deployed_after,
            version=version,
            latest=self.registry.last_number("versions"),
            since=pooling.since,
            closed=pooling.closed,
            search=pooling.search,
            paused=paused,
            tracked=shadow.tracked.terms,
            origin=None if shadow.origin == version.score else shadow.origin,
            earlier=shadow.earlier,
            first_level=shadow.first_level,
            levels=tuple(
                Level(each.batch, float(f"{each.level:.{_LEVEL_DIGITS}g}"), round(each.weeks, 3))
                for each in shadow.history
            ),
        )

    def receive_report(self, request: MonitorRequest, site: str, report: DriftReport) -> None:
        """Record what a site's own detectors have found. These are warnings, and start no update."""
        if report.fault:
            self.registry.warn(request.version.number, site, report.fault)
        known = {text for _, _, where, text in self.registry.warnings() if where == site} if report.inputs else set()
        for text in dict.fromkeys(str(drift) for drift in report.inputs if str(drift) not in known):
            self.registry.warn(request.version.number, site, text)

    def close(self, until: date) -> None:
        """Close the next batch, which the sites must then be told of. The first holds the earlier patients."""
        with self.registry.transaction():
            pooling = self.pooling()
            self._keep(
                pooling, closed=Batch(number=pooling.closed.number + 1 if pooling.closed else EARLIER, until=until)
            )

    def skip_to(self, batch: Batch) -> None:
        """Go on after a batch that the sites have closed already, if it is later. What they sent for it is lost."""
        with self.registry.transaction():
            if not (pooling := self.pooling()).closed or batch.number > pooling.closed.number:
                self._keep(pooling, closed=batch, taken=batch.number, search=None, wanted=None, searched=batch.number)
                self.registry.remember(_ASKING, "")

    def asking(self) -> Asking | None:
        """How the last batch is being asked about, if that has begun and not ended."""
        return Asking.model_validate_json(text) if (text := self.registry.recall(_ASKING)) else None

    def begin_asking(self, proposal: str, sites: Iterable[str]) -> Asking:
        """Fix all that the last batch's questions rest on, so that after a kill the very same are asked."""
        with self.registry.transaction():
            asking = Asking(
                proposal=proposal, sites=tuple(sorted(sites)), run=secrets.token_hex(16), pooling=self.pooling()
            )
            self.registry.remember(_ASKING, asking.model_dump_json())
        return asking

    def pool(self, consortium: Consortium, weeks_late: float) -> None:
        """Have the shadow learn from the batch that was closed last, which ended so many weeks ago."""
        pooling = asking.pooling if (asking := self.asking()) else self.pooling()
        assert pooling.closed
        batch, weeks = pooling.closed, (pooling.closed.until - (pooling.learnt_until or pooling.closed.until)).days / 7
        with one_thread():
            procedure = learn(pooling.shadow, batch, weeks, self._study, consortium.allowance(self._study))
            shadow = consortium.run(procedure, "Pooling a batch")
        with self.registry.transaction():
            # A decision that was made meanwhile is applied after the batch, which was forecast before it.
            overtaken = bool(self.registry.decisions_after(pooling.decision))
            self._keep(pooling, shadow=shadow, taken=batch.number, learnt_until=batch.until, failure="")
            self.registry.remember(_ASKING, "")
            if not overtaken:
                self._act(weeks_late + weeks)
            self._start_search()

    def give_up(self, cause: str) -> None:
        """Record why the last batch gave no totals. Monitoring goes on with the next."""
        with self.registry.transaction():
            pooling = self.pooling()
            self._keep(pooling, taken=pooling.closed.number if pooling.closed else pooling.taken, failure=cause)
            self.registry.remember(_ASKING, "")

    def conclude(self, run: str, verdict: Verdict) -> None:
        """End a search. The shadow follows the terms that it found, and they reach a version only by leading."""
        with self.registry.transaction():
            pooling = self.pooling()
            if not pooling.search or pooling.search.run != run:
                return
            shadow = pooling.shadow
            if verdict.found and verdict.offered and shadow.weights and verdict.found.form == shadow.deployed.form:
                shadow = shadow.tracking(verdict.found, verdict.offered, self._study.outcome)
            self._keep(pooling, shadow=shadow, search=None)

    def _first_pooling(self) -> Pooling:
        """A registry of the first release has no first day, and may hold an alarm that waits for fresh patients."""
        if (alarm := self.registry.open_alarm()) and alarm.state != "waiting":
            self.registry.keep("the shadow has taken over, and needs no patients set aside")
        decision, since = self.registry.current_decision(), self.registry.recall(_SINCE)
        shadow = self._new_shadow(self.registry.deployed(), EARLIER)
        return Pooling(
            decision=decision.number if decision else 0,
            since=date.fromisoformat(since) if since else date.today(),
            shadow=shadow,
        )

    def _new_shadow(self, version: Version, earlier: int) -> Shadow:
        text = self.registry.recall(f"{_OFFERED} {version.number}")
        offered = TrackedTerms.model_validate_json(text) if text else None
        return Shadow.of(version.score, offered, earlier)

    def _after(self, pooling: Pooling, decision: Decision) -> Pooling:
        version, last = self.registry.version(decision.version), pooling.closed.number if pooling.closed else EARLIER
        shadow: Shadow | None = None
        if decision.act == "kept":
            shadow = pooling.shadow.afresh()
        elif decision.act == "restored" or version.step:
            shadow = pooling.shadow.following(version.score, is_update=decision.act == "deployed")
        shadow = shadow or self._new_shadow(version, last)
        deployed = pooling.deployed_after if decision.act == "kept" else last
        changes = {"decision": decision.number, "decided_after": last, "deployed_after": deployed, "shadow": shadow}
        return pooling.model_copy(update=changes)

    def _keep(self, pooling: Pooling, **changes: object) -> Pooling:
        pooling = pooling.model_copy(update=changes)
        self.registry.remember(_STATE, text := pooling.model_dump_json())
        self._parsed = {text: pooling}
        return pooling

    def _act(self, ahead: float) -> None:
        """Put the shadow's update forward. One that is waiting gives way only once it is out of date."""
        registry, pooling = self.registry, self.pooling()
        shadow, waiting = pooling.shadow, registry.open_alarm()
        if waiting and waiting.candidate:
            if not is_out_of_date(shadow, registry.version(waiting.candidate).score, ahead):
                return
            registry.keep(f"version {waiting.candidate} was out of date before it was approved")
            # The lead so far was won for that version. The world is moving, so a little more will do for the next.
            pooling = self.pooling()
            self._keep(pooling, shadow=pooling.shadow.model_copy(update={"updated": shadow.week}))
            return
        if not (update := ready_update(shadow, self._study, ahead)):
            return
        self._propose(update)
        is_blind = not {*self._study.predictors} - {*self._study.search.forbidden} <= shadow.tracked.histograms.keys()
        if self._rules.allows("search") and pooling.wanted is None and (update.step == "search" or is_blind):
            self._keep(
                pooling,
                wanted=max(shadow.history[-min(update.lead.batches, len(shadow.history))].batch, pooling.searched + 1),
            )

    def _propose(self, update: Update) -> None:
        registry, deployed, lead = self.registry, self.registry.deployed(), update.lead
        trial = Trial(step=update.step, gain=Estimate(value=round(lead.gain, 2)))
        evidence = Evidence(patients=round(lead.patients), batches=lead.batches, trials=(trial,), chosen=update.step)
        draft = Version(
            number=1,
            score=update.score,
            reason=STEP_TITLES[update.step],
            step=update.step,
            evidence=evidence,
            front_terms=deployed.front_terms,
        )
        version = registry.propose(draft)
        alarm = Alarm(
            number=len(registry.alarms()) + 1,
            version=deployed.number,
            time=registry.now(),
            signals=(Signal(fault=update.fault),),
            state="waiting",
            patients=evidence.patients,
            evidence=evidence,
            candidate=version.number,
        )
        registry.record(alarm)
        if update.step in self._rules.automatic:
            registry.approve(version.number, AUTOMATIC, "the study allows this step to go out by itself")

    def _start_search(self) -> None:
        pooling = self.pooling()
        if pooling.wanted is None or pooling.search or not pooling.closed:
            return
        if (
            pooling.searched_until
            and (pooling.closed.until - pooling.searched_until).days < 7 * _WEEKS_BETWEEN_SEARCHES
        ):
            return
        recent = [each for each in pooling.shadow.history if each.batch >= pooling.wanted]
        patients, events = sum(each.patients for each in recent), sum(each.information for each in recent)
        if patients >= self._rules.fresh_patients and events >= events_needed(self._study):
            search = SearchRun(run=secrets.token_hex(16), first=pooling.wanted, last=pooling.closed.number)
            self._keep(pooling, wanted=None, search=search, searched=search.last, searched_until=pooling.closed.until)
