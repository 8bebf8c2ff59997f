"""The ClientApp for a stock SuperNode, started with `--node-config 'folder="..."'`."""

from pathlib import Path

from fedscore_client.client_app import client_app
from fedscore_client.directory import SiteDirectory
from fedscore_client.real_hospital import RealHospital

app = client_app(lambda context: RealHospital(SiteDirectory(Path(str(context.node_config["folder"])))))
