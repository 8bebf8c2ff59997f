"""What a site keeps of its monitoring."""

from typing import Any, Literal

from pydantic import model_validator

from fedscore.monitoring.messages import MonitorRequest
from fedscore.records import Record


class MonitorState(Record):
    """The file `watch.json`. All else is worked out again from the site's patients."""

    format: Literal[2] = 2
    request: MonitorRequest
    approved_intercept: float | None = None
    """From format 1: what a site that the version names added to it. It holds until the next request."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("format") == 1):
            return given
        request = {key: given["bulletin"][key] for key in ("decision", "version")}
        own = given["footings"].get(str(request["version"]["number"]), {})
        return {"request": request, "approved_intercept": own.get("own", 0.0)}
