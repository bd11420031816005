"""What the client knows of IPython, which it never imports."""

import sys
from typing import Any, NamedTuple


class Run(NamedTuple):
    """One execution of a cell."""

    number: int
    text: str

    def repeats(self, earlier: "Run") -> bool:
        return self.text == earlier.text and self.number != earlier.number


def _shell() -> Any:
    module = sys.modules.get("IPython")
    return module and module.get_ipython()


def current_run() -> Run | None:
    shell = _shell()
    history = shell and shell.user_ns.get("In")
    return Run(len(history), history[-1]) if isinstance(history, list) and history else None


def display(html: str) -> bool:
    """Puts it into the cell's output. False if there is no notebook."""
    if not hasattr(_shell(), "kernel"):
        return False
    sys.modules["IPython.display"].display({"text/html": html}, raw=True)
    return True
