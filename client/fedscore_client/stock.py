"""The ClientApp for a stock SuperNode, started with `--node-config 'folder="..."'`."""

from pathlib import Path

from fedscore_client.client_app import client_app
from fedscore_client.office import Office
from fedscore_client.resident import ResidentHospital

app = client_app(lambda context: ResidentHospital(Office(Path(str(context.node_config["folder"])))))
