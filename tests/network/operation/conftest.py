import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore_server.coordinator import Coordinator
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring import monitor_service


@pytest.fixture
def command(world, tmp_path, monkeypatch):
    """Runs `fedscore server …` or, for Leeds or another site, `fedscore client …`."""
    monkeypatch.chdir(tmp_path)

    def run(words, site="Leeds"):
        folder = "coordinator" if words.startswith("server") else site
        return CliRunner().invoke(build(), [*words.split(), "--folder", folder], catch_exceptions=False)

    return run


@pytest.fixture
def serve(world, monkeypatch):
    """Starts the coordinator and the hospitals afresh from their folders, lets them talk, and stops them."""
    monkeypatch.setattr(monitor_service, "REGISTRY_CHECK_SECONDS", 0)

    def serve(*offline, polls=3):
        online = {site: type(each)(each.path) for site, each in world.site_dirs.items() if site not in offline}
        grid = type(world)(world.coordinator_dir, online, world.proposal).flower_grid()
        coordinator = Coordinator(CoordinatorDirectory(world.coordinator_dir.path), grid)
        for _ in range(polls):
            coordinator.poll_sites(every=0)

    return serve
