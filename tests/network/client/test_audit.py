import pytest

from fedscore.binning.census import Census
from fedscore.errors import InputError


@pytest.fixture
def log(world):
    world.reply(world.question([Census()]))
    world.reply(b"nonsense")
    return world.site_dirs["Leeds"].log


def entry(world, number):
    return world.site_dirs["Leeds"].path / "audit" / f"{number:08}.entry"


def test_the_log_holds_each_decision_and_the_very_bytes_of_each_exchange(world, log):
    sent = world.reply(asked := world.question([Census()], round=2))
    joined, approved, answered, refused, _ = (each.event for each in log.verified())
    assert joined.startswith("joined Renal network")
    assert f"{world.proposal.label} approved" in approved
    assert "round 1: 1 × census" in answered
    assert "refused" in refused
    assert log.exchange(5) == (asked, sent)
    assert any(line.startswith("asked census") for line in log.detail(5))


@pytest.mark.parametrize("number", [1, 3, 4])
@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(path.read_bytes() + b" "), lambda path: path.unlink()])
def test_an_altered_or_removed_entry_is_found(world, log, number, harm):
    harm(entry(world, number))
    with pytest.raises(InputError, match=f"entry ({number}|{number + 1})"):
        list(log.verified())


def test_a_crash_before_the_head_is_written_loses_no_entry(world, log):
    head = entry(world, 1).with_name("head.json")
    before = head.read_bytes()
    log.add("one")
    head.write_bytes(before)
    log.add("two")
    assert [each.event for each in log.verified()][-2:] == ["one", "two"]
