"""The Flower grid behind the coordinator's own Fleet endpoint: a mailbox for each node."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from flwr.app import Message
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.constant import NodeStatus

from fedscore_server.transport.mail_grid import MailGrid

_MOST_KEPT_MESSAGES = 8
"""Messages kept for a node. Older ones have been given up on."""


class FleetGrid(MailGrid):
    """Keeps a message in its node's mailbox until it is answered, so a node that dies meanwhile loses nothing."""

    def __init__(self, nodes: LinkState) -> None:
        super().__init__()
        self._nodes, self._lock = nodes, threading.Lock()
        self._mail: defaultdict[int, dict[str, Message]] = defaultdict(dict)
        self._replies: dict[str, Message] = {}
        self._wakers: dict[int, tuple[asyncio.AbstractEventLoop, asyncio.Event]] = {}

    def get_node_ids(self) -> Iterable[int]:
        return [node.node_id for node in self._nodes.get_node_info(statuses=[NodeStatus.ONLINE])]

    def post(self, message: Message) -> None:
        node = message.metadata.dst_node_id
        with self._lock:
            mailbox = self._mail[node]
            mailbox[message.metadata.message_id] = message
            for old in list(mailbox)[:-_MOST_KEPT_MESSAGES]:
                del mailbox[old]
                self._replies.pop(old, None)
        self._wake(node)

    def _wake(self, node: int) -> None:
        if node in self._wakers:
            loop, woken = self._wakers[node]
            loop.call_soon_threadsafe(woken.set)

    def release(self) -> None:
        """End the wait of every node that is pulling a message."""
        for node in list(self._wakers):
            self._wake(node)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        with self._lock:
            replies = [self._replies.pop(sent) for sent in message_ids if sent in self._replies]
            for reply in replies:
                del self._mail[reply.metadata.src_node_id][reply.metadata.reply_to_message_id]
        return replies

    def _unanswered(self, node: int) -> list[Message]:
        with self._lock:
            return [message for sent, message in self._mail[node].items() if sent not in self._replies][:1]

    async def next_for(self, node: int, seconds: float) -> list[Message]:
        """A node's oldest unanswered instruction, as soon as there is one, or none after `seconds`."""
        self._wakers[node] = asyncio.get_running_loop(), (woken := asyncio.Event())
        if not self._unanswered(node):
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), seconds)
        return self._unanswered(node)

    def accept(self, node: int, pushed: Message) -> bool:
        """Take a node's first reply to one of its own instructions, and nothing else. Its metadata is not trusted."""
        sent = pushed.metadata.reply_to_message_id
        with self._lock:
            instruction = self._mail[node].get(sent)
            if instruction is None or sent in self._replies:
                return False
            self._replies[sent] = (
                Message(pushed.content, reply_to=instruction)
                if pushed.has_content()
                else Message(pushed.error, reply_to=instruction)
            )
        return True
