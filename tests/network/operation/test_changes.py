"""A new address, certificate or key; retiring a study; naming one; and a table that is away for a moment."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from fedscore.errors import FedscoreError, InputError
from fedscore.federation.directory import write_record
from fedscore.federation.privacy.accounts import totals
from fedscore.scores.score import Score
from fedscore.study.privacy import Privacy
from fedscore_client.directory import SiteDirectory
from fedscore_server import certificates, process
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.roll import last_roll
from fedscore_server.transport import link


def reopened(world):
    world.coordinator_dir = CoordinatorDirectory(world.coordinator_dir.path)
    world.site_dirs = {site: SiteDirectory(each.path) for site, each in world.site_dirs.items()}
    return world


def test_a_hospital_takes_only_a_genuine_and_recent_change_of_address(world, command):
    command("server change-address first.example.org:443 --out first.json")
    command("server change-address second.example.org:443")
    Path("forged.json").write_text(Path("change.json").read_text().replace("second.", "other."))
    with pytest.raises(InputError, match="altered"):
        command("client accept forged.json")
    command("client accept change.json")
    assert reopened(world).site_dirs["Leeds"].charter == world.coordinator_dir.charter
    with pytest.raises(InputError, match="older"):
        command("client accept first.json")


def test_an_expired_certificate_is_refused_and_can_be_renewed(world, command, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(certificates, "LIFETIME", timedelta(hours=-1))
        command("server renew-certificate")
    with pytest.raises(InputError, match=r"expired on .* renew-certificate"):
        process.start(reopened(world).coordinator_dir)
    with pytest.raises(InputError, match="expired on"):
        command("server renew-certificate --certificate coordinator/tls-certificate.pem --key coordinator/tls-key.pem")
    assert "certificate expired" in command("server status").stdout
    assert "client accept" in command("server renew-certificate").stdout
    assert "certificate expire" not in command("server status").stdout


def test_a_certificate_that_hospitals_would_refuse_replaces_nothing(world, command):
    for name, host in [("right", "127.0.0.1"), ("wrong", "other.example.org")]:
        issued = certificates.Credentials.issue(host)
        for suffix, content in [("crt", issued.certificate), ("key", issued.key), ("ca", issued.authority.encode())]:
            Path(f"{name}.{suffix}").write_bytes(content)
    charter = world.coordinator_dir.charter
    for name, authority, message in [
        ("wrong", "--authority wrong.ca", "not valid for '127.0.0.1'"),
        ("right", "--authority wrong.ca", "no hospital would accept"),
        ("right", "", "give --authority"),
    ]:
        with pytest.raises(InputError, match=message):
            command(f"server renew-certificate --certificate {name}.crt --key {name}.key {authority}")
    assert reopened(world).coordinator_dir.charter == charter
    renew = "server renew-certificate --certificate right.crt --key right.key"
    assert "client accept" in command(f"{renew} --authority right.ca").stdout
    assert "need do nothing" in command(renew).stdout


def test_the_coordinator_s_lost_key_is_replaced_once_hospitals_confirm_it(world, command, serve, expected):
    (world.coordinator_dir.path / "key.pem").unlink()
    assert "key.pem: is lost" in command("server status").stdout
    with pytest.raises(InputError, match="server replace-key"):
        serve()
    command("server replace-key")
    serve()
    assert not last_roll(world.coordinator_dir).online
    for words, message in [("", "new key"), ("--fingerprint 1234", "is not 1234")]:
        with pytest.raises(InputError, match=message):
            command(f"client accept change.json {words}")
    for site in world.site_dirs:
        command(f"client accept change.json --fingerprint {reopened(world).coordinator_dir.charter.fingerprint}", site)
    assert reopened(world).perform(world.submit()) == expected


def test_a_hospital_s_lost_key_is_replaced_and_its_records_stay(world, command):
    (world.site_dirs["Leeds"].path / "key.pem").unlink()
    with pytest.raises(InputError, match="join --new-key"):
        command("client status")
    for words in ("server revoke Leeds", "server invite Leeds --out i.json", "client join i.json --new-key"):
        command(words)
    assert "admitted" in command("server admit application.json").stdout
    assert "approved" in command("client audit").stdout


def test_retiring_frees_the_budget_and_deletes_the_copy_also_at_a_hospital_that_was_away(world, study, command, serve):
    private = study.model_copy(update={"name": "private", "privacy": Privacy(epsilon=4)})
    world.agree(world.coordinator_dir.propose(private))
    leeds = world.site_dirs["Leeds"]
    command("server retire private")
    serve("Leeds")
    assert list(leeds.path.glob("snapshots/*/*"))
    serve()
    assert not list(leeds.path.glob("snapshots/*/*"))
    assert totals(leeds.ledger.accounts().values(), "") == (0, 0)
    assert f"{world.proposal.label}: retired" in command("client status").stdout
    for words in ("server run private", "client approve private --table Leeds.csv"):
        with pytest.raises(InputError, match="is retired"):
            command(words)
    assert world.coordinator_dir.propose(private).digest != world.proposal.digest


def test_after_an_amendment_bare_commands_mean_the_deployed_study_and_advice_can_be_followed(
    world, study, command, serve
):
    predictors = {"age": {"unit": "years", "typical": 65}}
    Score(outcome="died", form="linear", terms=[{"term": "age", "weight": 0.1}], predictors=predictors).save("s.json")
    command("server deploy s.json")
    changed = study.model_copy(update={"search": study.search.model_copy(update={"max_terms": 5})})
    amended = world.coordinator_dir.propose(changed, ["Leeds", "Modena"])
    serve()
    assert "Version 1" in command("client score").stdout
    assert "deployed by hand" in command("server versions").stdout
    shown = command("client show").stdout
    assert amended.label in shown
    assert "search.max_terms: 5, where it was 3\n  roster.São Paulo: removed" in shown
    with pytest.raises(InputError) as caught:
        command("server deploy s.json")
    advice = str(caught.value).splitlines()[1].split()[:2]
    assert command(f"server deploy s.json {' '.join(advice)}").stdout == "Version 2 is deployed.\n"


@pytest.mark.parametrize("lines", [0, 60], ids=["empty", "half written"])
def test_a_table_that_is_being_exported_pauses_a_job(world, expected, monkeypatch, lines):
    monkeypatch.setattr("fedscore_server.coordinator.PATIENCE_SECONDS", 0.0)
    monkeypatch.setattr(link, "RETRY_SECONDS", 0.01)
    table, pauses = world.table("Modena"), []
    whole = table.read_bytes()

    def export(state):
        if state.round == 3 and not pauses:
            table.write_bytes(b"".join(whole.splitlines(keepends=True)[:lines]))
        if "Modena (it has a fault" in state.text:
            pauses.append(state.phase)
            table.write_bytes(whole)

    assert world.perform(world.submit(), export) == expected
    assert set(pauses) == {"paused"}


def test_a_job_that_another_version_began_says_that_it_must_be_run_again(world):
    job = world.submit()
    order = json.loads((job.path / "order.json").read_text())
    del order["version"]
    (job.path / "order.json").write_text(json.dumps(order))
    write_record(job.state(), job.path / "journal" / "000001")
    with pytest.raises(FedscoreError, match=r"begun under fedscore 0\.1\.0.* run it again"):
        world.perform(job)
