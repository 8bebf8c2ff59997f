"""The proxy that a hospital's client connects through, if it is told of one."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.request import getproxies_environment

import httpx

from fedscore.errors import InputError
from fedscore.records import explained

PASSWORD_VARIABLE = "FEDSCORE_PROXY_PASSWORD"


@dataclass(frozen=True)
class Proxy:
    """An HTTP proxy's address, and the certificate authority with which it signs if it inspects TLS."""

    url: str | None = None
    authority: Path | None = None

    def trust(self, coordinator: str | None) -> ssl.SSLContext:
        """Trusts the coordinator's authority, or the system's if it has none; and the proxy's."""
        context = ssl.create_default_context(cadata=coordinator)
        if self.authority:
            with explained(f"--proxy-authority {self.authority}, which must be a PEM certificate"):
                context.load_verify_locations(self.authority)
        return context

    def for_httpx(self) -> httpx.Proxy | None:
        """With the password from the environment, since anyone on the machine can read a command line."""
        if not self.url:
            return None
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("--proxy takes an address such as http://proxy.example.org:3128, or http://USER@…")
        if url.password:
            raise InputError(f"--proxy must hold no password, which others could read; put it in {PASSWORD_VARIABLE}")
        auth = (url.username, os.environ.get(PASSWORD_VARIABLE, "")) if url.username else None
        return httpx.Proxy(url.copy_with(userinfo=b""), auth=auth)

    def hint(self) -> str:
        """What to add to a failure to connect, where the machine seems to need a proxy that was not given."""
        is_expected = not self.url and getproxies_environment().keys() & {"http", "https", "all"}
        return "; proxy variables are set, but are ignored: give --proxy URL to use one" if is_expected else ""
