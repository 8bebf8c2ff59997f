"""A Flower grid whose nodes live in this process."""

from collections.abc import Iterable, Iterator, Sequence

from flwr.app import Message
from flwr.common.constant import SUPERLINK_NODE_ID

from fedscore_client.client_app import client_app
from fedscore_client.hospital import Hospital
from fedscore_server.transport.mail_grid import MailGrid, context


class InProcessGrid(MailGrid):
    """Runs the ClientApp for a node when its reply is wanted, so that only one reply is in memory at a time."""

    def __init__(self, hospitals: Sequence[Hospital]) -> None:
        super().__init__()
        self.hospitals = dict(enumerate(hospitals, start=SUPERLINK_NODE_ID + 1))
        self._app = client_app(lambda context: self.hospitals[context.node_id])
        self._posted: dict[str, Message] = {}

    def get_node_ids(self) -> Iterable[int]:
        return self.hospitals.keys()

    def post(self, message: Message) -> None:
        self._posted[message.metadata.message_id] = message

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for message_id in message_ids:
            message = self._posted.pop(message_id)
            yield self._app(message, context(message.metadata.dst_node_id))
