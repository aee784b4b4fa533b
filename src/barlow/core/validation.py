"""The types that settings are made of, and errors that name the key at fault."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from barlow.core.errors import BarlowError


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the smaller value comes first")
    return pair


def _off_as_text(value: object) -> object:
    """YAML 1.1 reads `off` and `on` as booleans, and YAML 1.2 as text."""
    return ("on" if value else "off") if isinstance(value, bool) else value


def _as_list(value: object) -> object:
    return () if value is None else (value,) if isinstance(value, str) else value


Integer = Annotated[int, BeforeValidator(_not_a_switch)]
Real = Annotated[float, BeforeValidator(_not_a_switch), Field(allow_inf_nan=False)]
Count = Annotated[Integer, Field(ge=1)]
Natural = Annotated[Integer, Field(ge=0)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Probability = Annotated[Real, Field(ge=0, le=1)]
Share = Annotated[Real, Field(gt=0, le=1)]
type Range[T] = Annotated[tuple[T, T], AfterValidator(_ascending)]
type Switch[T] = Annotated[T, BeforeValidator(_off_as_text)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


def validated[S: Section](kind: type[S], parameters: Mapping[str, Any]) -> S:
    try:
        return kind.model_validate(parameters)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            key, text = _describe(kind, problem)
            problems.setdefault(key, []).append(text)
        lines = [f"  {key}{', or '.join(dict.fromkeys(texts))}" for key, texts in problems.items()]
        raise BarlowError("\n".join(["Invalid settings:", *lines])) from None


def _describe(section: Any, problem: Mapping[str, Any]) -> tuple[str, str]:
    """The start of a line, which names the key, and what is wrong with it."""
    path: list[str] = []
    for part in map(str, problem["loc"]):
        if not hasattr(section, "model_fields"):
            break  # what follows names a list's item or a union's member
        path.append(part)
        if part not in section.model_fields:
            known = list(section.model_fields)
            close = difflib.get_close_matches(part, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Known here: {', '.join(known)}."
            return ".".join(path), f" is not a setting. {hint}"
        section = section.model_fields[part].annotation
    key = ".".join(path)
    text = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "missing":
        return key, " is incomplete. See conf/base/parameters.yml."
    if hasattr(section, "model_fields") and problem["type"] == "value_error":
        return "", text
    return f"{key} is {problem['input']!r}: ", text
