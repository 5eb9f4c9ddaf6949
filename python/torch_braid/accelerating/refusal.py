"""Why a call is not captured."""

import types

from torch_braid.tracing.conditions import users_line


class Uncapturable(BaseException):
    """Stops a trace. It is no `Exception`, so that the model's own handlers let it pass."""

    def __init__(self, reason: str, frame: types.FrameType | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.source = "{}:{}".format(*users_line(frame)) if frame else ""
