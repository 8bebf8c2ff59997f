import base64
import io
import os
import shutil
import socket

import pytest


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    """The system's Firefox, which Playwright cannot drive, through Mozilla's own client."""
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = str(tmp_path_factory.mktemp("firefox"))
    client = marionette.Marionette(
        app="fxdesktop", bin=program, port=port, headless=True, gecko_log=os.devnull, workspace=folder
    )
    client.start_session()
    yield client
    client.quit(in_app=False, clean=True)


@pytest.fixture(params=["chromium", "firefox"])
def printed(request, tmp_path):
    """Prints a page, given as an address or as HTML, on A4. It gives the lines of each sheet."""
    pypdf = pytest.importorskip("pypdf")

    def pdf(address):
        if request.param == "chromium":
            (page := request.getfixturevalue("page")).goto(address)
            return page.pdf(format="A4")
        (client := request.getfixturevalue("firefox")).navigate(address)
        options = {"page": {"width": 21, "height": 29.7}}
        return base64.b64decode(client._send_message("WebDriver:Print", options, key="value"))

    def printed(page):
        if not page.startswith("http"):
            (file := tmp_path / "page.html").write_text(page, encoding="utf-8")
            page = file.as_uri()
        (tmp_path / "page.pdf").write_bytes(content := pdf(page))
        texts = (sheet.extract_text() for sheet in pypdf.PdfReader(io.BytesIO(content)).pages)
        return [[" ".join(line.split()) for line in text.splitlines()] for text in texts]

    return printed
