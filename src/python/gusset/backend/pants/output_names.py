"""Pants names the outputs of a target at the top with a leading dot, which hides them from `*`."""

from pants.core.goals.test import TestResult

_description = vars(TestResult)["path_safe_description"]


def apply() -> None:
    TestResult.path_safe_description = property(  # type: ignore[method-assign,assignment]
        lambda result: _description.fget(result).lstrip(".")
    )
