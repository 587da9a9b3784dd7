"""A command made of two functions, so that several commands can share their last options."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Any


def joined(plan: Callable[..., object], run: Callable[..., None]) -> Callable[..., None]:
    """It has the options of both. The first argument of ``run`` is what ``plan`` gives."""
    own, (_, *shared) = signature(plan).parameters, signature(run).parameters.values()

    def command(**given: Any) -> None:
        run(plan(**{name: given.pop(name) for name in own}), **given)

    parameters = [*own.values(), *shared]
    command.__doc__ = plan.__doc__
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
