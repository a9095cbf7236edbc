"""The message of messages.hpp."""

from dataclasses import dataclass

import askbus


@askbus.message("model.Generate", reply=askbus.Stream[str])
@dataclass
class Generate:
    prompt: str
    tokens: int
    milliseconds_each: int
