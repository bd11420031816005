"""The format of a loader's saved position: a step, and the plans that serve the run from there."""

import base64
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from ladle import _schema
from ladle._errors import ConfigError
from ladle._schema import Message

# Format 1 has no `later`.
_FORMAT = 2


def checked_step(step: int) -> int:
    if operator.index(step) < 0:
        raise ConfigError(f"the step is {step}; it must be at least 0")
    return operator.index(step)


def write_state(step: int, plans: Sequence[Message]) -> dict[str, Any]:
    plan, *later = (
        base64.b64encode(each.SerializeToString(deterministic=True)).decode() for each in plans
    )
    return {"format": _FORMAT, "step": step, "plan": plan, "later": later}


def read_state(state: Mapping[str, Any]) -> tuple[int, list[Message]]:
    try:
        if state["format"] not in (1, _FORMAT):
            raise ConfigError(f"the state has format {state['format']}; upgrade this client")
        step = checked_step(state["step"])
        texts = [state["plan"], *state.get("later", ())]
        return step, [_schema.Plan.FromString(base64.b64decode(t, validate=True)) for t in texts]
    except ConfigError:
        raise
    except (KeyError, TypeError, ValueError, DecodeError) as error:
        raise ConfigError(f"not a state from Loader.state_dict(): {error!r}") from None
