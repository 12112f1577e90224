from collections.abc import Callable
from typing import NoReturn

from sakia import Context, Fatal
from sakia._native import Attempt

def serve(
    load: Callable[[bytes], dict[str, Callable[[Context], object]]],
    run: Callable[[Callable[[Context], object], Attempt], None],
    warn: Callable[[str], None],
    fatal: type[Fatal],
    own_functions: int,
    /,
) -> NoReturn: ...
