"""The Flower ClientApp."""

import time
from collections.abc import Callable

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

from fedscore.federation.flower.message import unwrap, wrap
from fedscore.federation.service import log_failure
from fedscore_client.hospital import Hospital


def client_app(hospital_of: Callable[[Context], Hospital]) -> ClientApp:
    """A ClientApp that passes each message to the hospital that `hospital_of` gives for its node."""
    app, last_failure = ClientApp(), ""

    @app.query()
    def answer(message: Message, context: Context) -> Message:
        nonlocal last_failure
        try:
            return Message(wrap(hospital_of(context).reply(unwrap(message))), reply_to=message)
        except Exception as error:
            # The coordinator asks again every few seconds, so the same failure is logged once a minute.
            if last_failure != (last_failure := f"{time.monotonic() // 60} {error}"):
                log_failure("cannot reply", error)
            # Flower would send the text of the exception, which may quote a patient's value.
            failure = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "the reason is in the hospital's own log")
            return Message(failure, reply_to=message)

    return app
