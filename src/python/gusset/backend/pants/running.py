"""Gusset runs Python files and the repl in Pants's place, on a stack and without Pex.

Pants's own rules remain for `stack_choice.runs_with_pex`, and for build steps.
"""

from pants.backend.python.goals.repl import IPythonRepl, PythonRepl
from pants.backend.python.goals.run_python_source import PythonSourceFieldSet


def apply() -> None:
    PythonSourceFieldSet.opt_out = classmethod(lambda *_: True)  # type: ignore[assignment,method-assign]
    PythonRepl.name = "pex-python"
    IPythonRepl.name = "pex-ipython"
