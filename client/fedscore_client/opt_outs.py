"""Opt-outs: a patient is taken out of all that the hospital has stored, and out of every table that it reads later."""

from collections.abc import Sequence

import numpy as np

from fedscore.data.patient_ids import hashed_ids
from fedscore.errors import InputError
from fedscore.federation.directory import write_record
from fedscore_client.directory import OPT_OUTS_FILE, OptOuts, SiteDirectory
from fedscore_client.followed_exports import FollowedExports
from fedscore_client.snapshot import Snapshot


def forget_patients(site_dir: SiteDirectory, ids: Sequence[str]) -> list[str]:
    """Forget these patients, and return the ids of those of whom nothing was stored. What was sent stays sent."""
    studies = [each for each in site_dir.proposals().values() if each.study.patient]
    if not studies:
        raise InputError(
            "no study names a `patient` column, so no id can be found. Take the rows out of your files, and then use "
            "`fedscore client rebuild`, and `fedscore client approve` again"
        )
    keys = hashed_ids([each.strip() for each in ids])
    with site_dir.lock("decisions"), site_dir.lock("record"):
        site_dir.log.add(f"forgets {len(set(ids)):,} patient(s)")
        # This comes first, and everything is read through it, so a kill leaves none of them in use.
        forgotten = np.union1d(site_dir.opt_outs(), keys)
        write_record(OptOuts(patients=tuple(forgotten.tolist())), site_dir.path / OPT_OUTS_FILE)
        found = np.zeros(len(keys), bool)
        for proposal in studies:
            exports = FollowedExports(site_dir, proposal)
            found |= np.isin(keys, exports.erase(forgotten))
            snapshots = site_dir.path / "snapshots" / proposal.digest
            for folder, pattern in ((snapshots, ".*"), (exports.folder, ".*.parquet.*"), (exports.folder, ".*.npz.*")):
                for unfinished in folder.glob(pattern):
                    unfinished.unlink()
            for path in [*snapshots.glob("*.npz"), *exports.folder.glob("*.npz")]:
                stored = Snapshot.load(path, proposal.study)
                if (rest := stored.without(forgotten)) is not stored and stored.cohort.patient is not None:
                    found |= np.isin(keys, stored.cohort.patient)
                    rest.save(path)
    return [each for each, known in zip(ids, found, strict=True) if not known]
