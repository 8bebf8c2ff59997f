import pytest

import fedscore
from fedscore.cli.monitoring import score as client_score
from fedscore.errors import FedscoreError
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Presence, RollCall
from fedscore_client.directory import SiteDirectory
from fedscore_server.coordinator import Coordinator
from fedscore_simulations.transcript import Transcript


def call_roll(world):
    """From a coordinator that has only just started, until nothing is left to deliver."""
    serving = Coordinator(world.coordinator_dir, world.flower_grid())
    for _ in range(4):
        serving.poll_sites(every=0)


def held(world, site, name):
    return world.site_dirs[site].path / "scores" / world.proposal.digest / name


def test_a_finished_study_gives_each_hospital_its_own_score(world, tables, capsys, monkeypatch):
    leeds = world.site_dirs["Leeds"]
    with pytest.raises(FedscoreError, match="has sent no score yet"):
        client_score(None, leeds.path)
    result = world.perform(queued_job := world.submit())
    world.site_dirs["Modena"].decline(world.proposal)
    with monkeypatch.context() as patched:
        patched.setattr(SiteDirectory, "cohort", lambda *_: pytest.fail("delivery read the patients"))
        call_roll(world)
    assert fedscore.load(held(world, "Leeds", "shared.json")) == result.score
    assert not held(world, "Modena", "shared.json").exists()
    assert sum("finished score" in str(entry) for entry in leeds.log.verified()) == 1

    client_score(None, leeds.path)
    printed, own = capsys.readouterr().out, fedscore.load(held(world, "Leeds", "score.json"))
    assert (own.own.site, own.own.patients, own.terms) == ("Leeds", 150, result.score.terms)
    assert str(own) in printed
    assert f"had {(tables['Leeds']['died'] == 'yes').sum()} events" in printed

    chosen = result.front.members[0].score
    chosen.save(queued_job.result / "chosen.json")
    call_roll(world)
    assert fedscore.load(held(world, "Leeds", "shared.json")) == chosen != result.score

    world.table("Leeds").unlink()
    with pytest.raises(FedscoreError, match=r"The shared score is .*shared\.json"):
        client_score(None, leeds.path)


def test_nothing_that_is_sent_rests_on_the_own_score(world, tmp_path):
    def all_that_is_sent(name):
        seen, queued_job = Transcript(), world.submit()
        Coordinator(world.coordinator_dir, world.flower_grid()).perform(queued_job, seen)
        seen.save(tmp_path / name)
        return (tmp_path / name).read_bytes()

    def presence():
        call = Frame.of(RollCall(nonce="0" * 32)).seal(world.coordinator_dir.keys)
        return Frame.read(world.reply(call)).claim(Presence)

    before = all_that_is_sent("before")
    call_roll(world)
    answer = presence()
    for site, site_dir in world.site_dirs.items():
        client_score(None, site_dir.path)
        own = fedscore.load(held(world, site, "score.json"))
        own.model_copy(update={"intercept": 9.0}).save(held(world, site, "score.json"))
    assert presence() == answer
    assert all_that_is_sent("after") == before
