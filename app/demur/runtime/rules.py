"""Read the operator's policy file, and apply it to one model."""

import tomllib
from collections.abc import Callable
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from demur.errors import InputError, PolicyError, show, suggest
from demur.predictor import Predictor
from demur.schema.options import Options, Policy
from demur.schema.policy_file import ModelPolicy, OptionName, PolicyFile

_NAMES: tuple[OptionName, ...] = get_args(OptionName)
_chosen = attrgetter(*_NAMES)


def read_policy(path: Path) -> PolicyFile | None:
    """Return None if the file is blank, as it is after a failed write."""
    try:
        text = path.read_text("utf-8-sig")
        return PolicyFile.model_validate(tomllib.loads(text)) if text.strip() else None
    except OSError as error:
        link = f", a link to {path.readlink()}" if path.is_symlink() else ""
        raise PolicyError(f"Cannot read {path}{link}: {error.strerror}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        place = [str(part) for part in problem["loc"]]
        detail = f"{problem['msg']}, not {show(problem['input'])}."
        if problem["type"] == "extra_forbidden":
            known = (ModelPolicy if len(place) > 1 else PolicyFile).model_fields
            detail = f"there is no such setting. {suggest(place[-1], known)}"
            if len(place) == 1 and (
                isinstance(problem["input"], dict) or place[0] in ModelPolicy.model_fields
            ):
                detail = "one model's settings go under [models.NAME]."
        raise PolicyError(f"{path}, {'.'.join(place[:3])}: {detail}") from None
    except ValueError as error:
        raise PolicyError(f"{path} is not TOML in UTF-8: {error}") from None


class Rules:
    """A request overrides the policy file, which overrides the manifest, unless the file locks."""

    def __init__(self, predictor: Predictor, given: ModelPolicy) -> None:
        """Raise InputError if the model cannot honour what is `given`."""
        check = predictor.decider.check
        self.policy = predictor.manifest.policy.overridden_by(given)
        if given.reasons is not None:
            self.policy = self.policy.model_copy(update={"reasons": given.reasons})
        check(self.policy)
        self.locked = list(_NAMES) if given.lock is True else given.lock or []
        # Equal options give one object, by which requests are grouped.
        self._resolve = lru_cache(256)(partial(_resolved, self.policy, self.locked, check))

    def policy_for(self, options: Options) -> Policy:
        return self._resolve(_chosen(options))


def _resolved(
    base: Policy, locked: list[OptionName], check: Callable[[Policy], None], values: tuple[Any, ...]
) -> Policy:
    asked: dict[str, Any] = {n: v for n, v in zip(_NAMES, values, strict=True) if v is not None}
    for name in locked:
        if asked.get(name, fixed := getattr(base, name)) != fixed:
            raise InputError(f"The operator has locked {name} at {fixed!r}. Leave it out.", (name,))
    policy = base.model_copy(update=asked)
    check(policy)
    return policy
