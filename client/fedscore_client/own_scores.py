"""The score that a finished study sends a hospital, and the hospital's own score, which is fitted from it."""

from collections.abc import Iterator, Mapping

from fedscore.errors import FedscoreError, InputError
from fedscore.federation.messages import Proposal, text_digest
from fedscore.federation.service import log
from fedscore.recalibration.comparison import observed_and_expected
from fedscore.recalibration.own_score import own_score
from fedscore.scores.files import SCORE_FILE, load
from fedscore.storage import write_files
from fedscore_client.directory import SHARED_FILE, SiteDirectory


def receive_scores(site_dir: SiteDirectory, arrived: Mapping[str, str]) -> dict[str, str]:
    """Store the scores of approved studies, and give the digest of each that is held. No patient is read."""
    for digest, text in arrived.items():
        proposal = site_dir.proposals().get(digest)
        if proposal and site_dir.decision(digest).stance == "approved":
            site_dir.log.add(f"study {proposal.label} sent its finished score", text.encode())
            write_files({site_dir.scores_path(proposal) / SHARED_FILE: text}, private=True)
            log.info(
                "study %s has a score: see it with `fedscore client score --study %s`", proposal.label, proposal.code
            )
    paths = {digest: site_dir.scores_path(each) / SHARED_FILE for digest, each in site_dir.proposals().items()}
    return {digest: text_digest(path.read_bytes()) for digest, path in paths.items() if path.exists()}


def studied(site_dir: SiteDirectory, proposal: Proposal) -> Iterator[str]:
    """Fit and save the hospital's own score from the approved table, and give what `fedscore client score` prints."""
    folder, decision, study = site_dir.scores_path(proposal), site_dir.decision(proposal.digest), proposal.study
    if not (folder / SHARED_FILE).exists() or not decision.table:
        raise FedscoreError(f"{proposal.label} has sent no score yet; the running client gets it once the study ends")
    shared = load(folder / SHARED_FILE)
    try:
        cohort = site_dir.cohort(study, decision.table, decision.mapping)
    except InputError as error:
        advice = f"The own score needs the approved table. The shared score is {folder / SHARED_FILE}"
        raise InputError(f"{error}\n{advice}") from None
    own = own_score(shared, cohort, study, site_dir.name)
    write_files({folder / SCORE_FILE: own.to_json()}, private=True)
    yield f"{own}\n"
    yield from observed_and_expected(shared, own, cohort, study)
    yield f"The score file is {folder / SCORE_FILE}, and the shared one {folder / SHARED_FILE}"
