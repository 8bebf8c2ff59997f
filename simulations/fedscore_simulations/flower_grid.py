"""A Flower grid whose nodes live in this process."""

from collections.abc import Iterable, Iterator, Sequence

from flwr.app import Message
from flwr.common.constant import SUPERLINK_NODE_ID

from fedscore.federation.local import each_site
from fedscore_client.client_app import client_app
from fedscore_client.hospital import Hospital
from fedscore_server.transport.mail_grid import MailGrid, context


class InProcessGrid(MailGrid):
    """Runs the ClientApp for a node when its reply is wanted, so that few replies are in memory at a time."""

    def __init__(self, hospitals: Sequence[Hospital], mean_patients: float = 0) -> None:
        super().__init__()
        self._mean_patients = mean_patients
        self.hospitals = dict(enumerate(hospitals, start=SUPERLINK_NODE_ID + 1))
        self._app = client_app(lambda context: self.hospitals[context.node_id])
        self._posted: dict[str, Message] = {}

    def get_node_ids(self) -> Iterable[int]:
        return self.hospitals.keys()

    def post(self, message: Message) -> None:
        self._posted[message.metadata.message_id] = message

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        def reply(message_id: str) -> Message:
            message = self._posted.pop(message_id)
            return self._app(message, context(message.metadata.dst_node_id))

        return each_site(reply, list(message_ids), self._mean_patients)
