"""A coordinator that follows the protocol, and studies everything that it was sent."""

import re
import struct
from pathlib import Path

import numpy as np
from scipy.stats import chisquare

from fedscore.federation.fixed_point import words_of
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Reply
from fedscore.queries import QUERIES
from fedscore.study.search import Search

ODD_AGE, ODD_CREATININE = 83.71937, 2.718281


def test_planted_values_appear_nowhere_and_a_site_s_replies_look_uniform(world, study, tables):
    planted = tables["Leeds"].assign(remarks="Mrs Quill, bed 4")
    planted.loc[7, ["age", "creatinine"]] = ODD_AGE, ODD_CREATININE
    planted.to_csv(world.table("Leeds"), index=False)
    search = Search(max_terms=3, max_nodes=9, select="best")
    world.agree(world.coordinator_dir.propose(study.model_copy(update={"search": search})))
    world.perform(world.submit())

    log = world.site_dirs["Leeds"].log
    exchanges = [log.exchange(entry.number) for entry in log.verified() if " round " in entry.event]
    replies = [(frame.claim(Reply), frame) for frame in (Frame.read(sent) for _, sent in exchanges)]
    assert any(any(reply.texts) for reply, _ in replies)
    kept = [path.read_bytes() for path in world.coordinator_dir.path.rglob("*") if path.is_file()]
    seen = b"".join([*kept, *(data for exchange in exchanges for data in exchange)])
    secrets = [
        b"MRN1x",
        b"Quill",
        world.site_dirs["Leeds"].cohort(study, world.table("Leeds"), None).digest.hex().encode(),
    ]
    for value in (ODD_AGE, ODD_CREATININE):
        secrets += [str(value)[:-1].encode(), struct.pack("<d", value)]
    assert [secret for secret in secrets if secret in seen] == []

    words = np.concatenate([words_of(*reply) for reply in replies])
    assert len(np.unique(words)) == len(words) > 10_000
    for column in words.view(np.uint8).reshape(-1, 8).T:
        assert chisquare(np.bincount(column, minlength=256)).pvalue > 1e-9


def test_the_privacy_page_has_a_row_for_every_query():
    page = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text(encoding="utf-8")
    assert set(QUERIES) <= set(re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE))
