"""The base class of fedscore's own Flower grids."""

import secrets
import time
from abc import abstractmethod
from collections.abc import Iterable

from flwr.app import Context, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

RUN_ID = 1


def context(node: int = SUPERLINK_NODE_ID) -> Context:
    """The context of an app that runs outside Flower's own runtime."""
    return Context(RUN_ID, node, node_config={}, state=RecordDict(), run_config={})


class MailGrid(Grid):
    """A grid of one endless Flower run. A subclass delivers the messages and collects the replies."""

    def __init__(self) -> None:
        self._run = Run.create_empty(RUN_ID)
        # `Message` reads its sender from here.
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = RUN_ID, RUN_ID, SUPERLINK_NODE_ID

    @abstractmethod
    def post(self, message: Message) -> None:
        """Put a message on its way."""

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            ids.append(secrets.token_hex(16))
            vars(message.metadata)["_message_id"] = ids[-1]
            self.post(message)
        return ids

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        awaited, start = set(self.push_messages(messages)), time.monotonic()
        replies: list[Message] = []
        while True:
            replies += self.pull_messages(awaited)
            awaited -= {reply.metadata.reply_to_message_id for reply in replies}
            if not awaited or (timeout is not None and time.monotonic() - start > timeout):
                return replies
            time.sleep(0.01)
