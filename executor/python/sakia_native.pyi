from collections.abc import Callable
from types import ModuleType
from typing import NoReturn

from sakia import Context, Fatal
from sakia._native import Attempt

def serve(
    host: ModuleType,
    run: Callable[[Callable[[Context], object], Attempt], None],
    fatal: type[Fatal],
    own_functions: int,
    /,
) -> NoReturn: ...
def is_forked_child() -> bool: ...
