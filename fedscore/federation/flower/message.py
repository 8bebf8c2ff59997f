"""A frame's bytes as the content of a Flower message: one record, since Flower sends each one separately."""

from flwr.app import ConfigRecord, Message, RecordDict

from fedscore.federation.frames import WireError


def wrap(data: bytes) -> RecordDict:
    """The content of a Flower message that carries a frame."""
    return RecordDict({"fedscore": ConfigRecord({"frame": data})})


def unwrap(message: Message) -> bytes:
    """The frame in a Flower message."""
    record = message.content.get("fedscore")
    data = record.get("frame") if isinstance(record, ConfigRecord) else None
    if not isinstance(data, bytes):
        raise WireError("the message is not one of fedscore's")
    return data
