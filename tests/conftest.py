import os
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest
from hypothesis import settings

from fedscore.binning.agreement import agree_binning
from fedscore.data.drafting.column_types import describe_predictors
from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.federation.local import LocalConsortium
from fedscore.study.study import Study
from fedscore_simulations.sepsis import SimulatedSite

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A browser tab, in which a script's error fails the test."""
    tab, errors = browser.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    assert not errors


class Visitor:
    """Someone at a browser tab, which it otherwise stands for."""

    def __init__(self, page):
        self._page = page
        page.set_default_timeout(180_000)

    def __getattr__(self, name):
        return getattr(self._page, name)

    def field(self, label):
        return self._page.get_by_label(label, exact=True)

    def enter(self, texts):
        for label, text in texts.items():
            self.field(label).fill(text)

    def holds(self, texts):
        return {label: self.field(label).input_value() for label in texts} == texts

    def press(self, name):
        with self._page.expect_navigation():
            self._page.get_by_role("button", name=name).click()
        self._page.wait_for_selector("main:not(:has(.working))")
        self._page.wait_for_load_state()

    def follow(self, name):
        with self._page.expect_navigation():
            self._page.get_by_role("link", name=name, exact=True).first.click()

    def reads(self, selector="main"):
        return " ".join(" ".join(self._page.locator(selector).all_inner_texts()).split())

    def double_click(self, name):
        """Have the form reach the server twice at once. Two real clicks do that only if their timing is right."""

        def twice(route):
            if (request := route.request).method == "POST":
                keys = {"content": request.post_data_buffer, "headers": request.headers, "timeout": 180}
                sent.append(threads.submit(httpx.post, request.url, trust_env=False, **keys))
            route.continue_()

        sent = []
        with ThreadPoolExecutor(1) as threads:
            self._page.route("**", twice)
            self.press(name)
            self._page.unroute("**")
        assert [each.result().status_code for each in sent] == [303]


@pytest.fixture
def visitor(page):
    return Visitor(page)


@pytest.fixture
def serve():
    """Serves a folder as `fedscore review` does, and gives the address."""
    from fedscore_server.review.app import listen, server_of
    from fedscore_simulations.reviewing import open_review

    with ExitStack() as stack:

        def serve(folder):
            listener = stack.enter_context(listen(0))
            server, address = server_of(*open_review(folder, (), None, lambda text: None), listener)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            return address

        yield serve


class Trial:
    """A study of every column of a table but the outcome, dealt out over some sites."""

    def __init__(self, table, outcome="death", sites=3, declared=None, **search):
        binary = set(table[outcome]) <= {0, 1}
        kind = {"kind": "binary", "event": 1, "non_event": 0} if binary else {"kind": "continuous"}
        found = describe_predictors(table.drop(columns=outcome))
        predictors = {name: each.model_dump() | (declared or {}).get(name, {}) for name, each in found.items()}
        self.study = Study(name="trial", outcome={"column": outcome, **kind}, predictors=predictors, search=search)
        self.tables = {f"site {start}": table.iloc[start::sites] for start in range(sites)}

    def consortium(self, seed=0):
        return LocalConsortium(self.study, read_sites(self.study, self.tables), seed)

    def context(self):
        return StudyContext(self.study, self.consortium().run(agree_binning(self.study), "binning").binning)

    def develop(self, seed=0):
        return develop(self.consortium(seed), self.study, seed, compare=False)


@pytest.fixture(scope="session")
def trial():
    return Trial


@pytest.fixture(scope="session")
def simulated():
    """Draws patients whose true risk is known."""
    return lambda patients, seed=0, **site: SimulatedSite(patients, **site).draw(np.random.default_rng(seed))


@pytest.fixture
def write(tmp_path):
    """Writes a file, by default a table, and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def study_of():
    """Makes a small study of a binary outcome."""

    def study_of(predictors=None, **keys):
        outcome = {"kind": "binary", "column": "death", "event": 1, "non_event": 0}
        return Study.model_validate({"name": "t", "outcome": outcome, "predictors": predictors or {"age": {}}} | keys)

    return study_of


@pytest.fixture
def refusal():
    """Calls a function that must refuse its input, and gives the message."""

    def refusal(read, *args, **keys):
        with pytest.raises(InputError) as error:
            read(*args, **keys)
        return str(error.value)

    return refusal


class PostgreSQL:
    """A server of the tests' own, which listens only on a socket in its folder and asks for a password."""

    password = "s3cret/Pa55@word"

    def __init__(self, folder):
        self.folder = folder
        self.address = f"postgresql://nurse@/postgres?host={folder}"

    def connect(self):
        import psycopg

        return psycopg.connect(self.address, password=self.password, autocommit=True)


@pytest.fixture(scope="session")
def postgresql():
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    # It refuses to run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="pg") as name:
        server, data = PostgreSQL(Path(name)), f"{name}/data"
        (server.folder / "password").write_text(server.password)
        if user:
            shutil.chown(name, user)
            shutil.chown(server.folder / "password", user)

        def run(program, *words):
            command = [found[-1].with_name(program), "-D", data, *words]
            subprocess.run(command, user=user, cwd=name, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "nurse", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h '' -k {name}")
        try:
            yield server
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def database(postgresql, monkeypatch):
    """A connection to an empty database, which the environment names."""
    monkeypatch.setenv("FEDSCORE_DATABASE_URL", postgresql.address)
    monkeypatch.setenv("FEDSCORE_DATABASE_PASSWORD", postgresql.password)
    with postgresql.connect() as connection:
        connection.execute("DROP SCHEMA IF EXISTS public, cdm CASCADE; CREATE SCHEMA public")
        yield connection
