"""Each kind of request, its handler and its result agree."""

import importlib
import pkgutil
import typing

import pytest

from gusset import model
from gusset.model import codec
from gusset.model.hardware import Hardware
from gusset.model.requests import Request
from gusset.model.tests.results import Outcome
from gusset.model.workloads.workload import KubernetesCluster, SlurmCluster

for each in pkgutil.walk_packages(model.__path__, "gusset.model."):
    importlib.import_module(each.name)


@pytest.mark.parametrize("kind", Request.__subclasses__(), ids=lambda kind: kind.__name__)
def test_a_handler_takes_its_request_and_gives_its_result(kind):
    hints = typing.get_type_hints(pkgutil.resolve_name(f"gusset.{kind.handler}"))
    assert (hints["request"], hints["return"]) == (kind, kind.result_type())


@pytest.mark.parametrize(
    "value",
    [
        None,
        Hardware("H100"),
        *(kind("a", "cpu", "", 1) for kind in (KubernetesCluster, SlurmCluster)),
    ],
)
def test_a_union_comes_back_as_the_member_that_it_was(value):
    union = KubernetesCluster | SlurmCluster | Hardware | None
    assert codec.loads(union, codec.dumps(value)) == value


def test_an_enum_is_written_as_its_value_and_no_other_is_read():
    assert codec.dumps(Outcome.NOT_RUN) == f'"{Outcome.NOT_RUN}"' == '"not run"'
    assert codec.loads(Outcome, '"not run"') is Outcome.NOT_RUN
    with pytest.raises(ValueError, match="skipped"):
        codec.loads(Outcome, '"skipped"')
