"""Makes random generators behave in forked executors as if each had done the imports itself."""

import _random
import os
import sys
from typing import Any

Generator = Any  # The module `random` is not imported here, since that takes time.


def callers() -> tuple[list[str], str]:
    """The modules of the callers up to the nearest top level, and that one's file and line."""
    modules = []
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        modules.append(frame.f_globals.get("__name__", ""))
        if frame.f_code.co_name == "<module>":
            return modules, f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return [""], "a thread"


def is_in_package(place: str) -> bool:
    return "/site-packages/" in place or "/dist-packages/" in place


class RandomWatch:
    """Notes what imports take from the system's randomness. A generator that was seeded from it and
    is still unused gets a new seed in each fork. Any other use rules forks out, since they would
    all have the same numbers."""

    def __init__(self) -> None:
        self._is_watching = False
        self._urandom = os.urandom
        self._seed = _random.Random.seed
        self._draws: dict[int, str] = {}  # The numbers from `os.urandom`, each with its place.
        # Instances of `random.Random` by their IDs, each with its first state and its place.
        self._unseeded: dict[int, tuple[Generator, object, str]] = {}
        self._seeded_global: object = None  # The state of the module `random`, if it was seeded.
        self._numpy: Any = None

    def start(self) -> None:
        def seed(generator: Generator, value: object = None, /) -> None:
            self._seed(generator, value)
            self._unseeded.pop(id(generator), None)
            if value is None:
                self._note_unseeded(generator)

        def urandom(size: int, /) -> bytes:
            drawn = self._urandom(size)
            if self._is_watching:
                self._note_draw(int.from_bytes(drawn))
            return drawn

        self._is_watching = True
        self._install(seed, urandom)
        if random := sys.modules.get("random"):
            self._note_unseeded(random._inst)

    def stop(self) -> None:
        self._is_watching = False
        self._install(self._seed, self._urandom)

    def find_obstacle(self) -> str:
        """Why forks would not do, or nothing. Call it once, before the first fork."""
        random = sys.modules.get("random")
        if random and id(random._inst) not in self._unseeded:
            self._seeded_global = random.getstate()
        for generator, state, place in self._unseeded.values():
            if _random.Random.getstate(generator) != state:
                is_global = random and generator is random._inst
                which = "the module random" if is_global else f"the generator of {place}"
                return f"draws from {which} without a seed"
        if self._numpy and not self._numpy.account_for(self._draws):
            return "draws from one of NumPy's generators without a seed"
        for place in self._draws.values():
            return f"takes random numbers from the system at {place}"
        return ""

    def renew_generators(self) -> None:
        """In a new fork."""
        for generator, _, _ in self._unseeded.values():
            self._seed(generator)
        if self._seeded_global:  # Python has given it a new seed, as at every fork.
            sys.modules["random"].setstate(self._seeded_global)
        if self._numpy:
            self._numpy.renew()

    @staticmethod
    def _install(seed: Any, urandom: Any) -> None:
        generator_type: Any = _random.Random
        generator_type.seed = seed
        os.urandom = urandom
        if random := sys.modules.get("random"):
            vars(random)["_urandom"] = urandom

    def _note_unseeded(self, generator: Generator) -> None:
        modules, place = callers()
        if "tempfile" in modules and is_in_package(place):
            return  # It makes a new generator in each process by itself.
        self._unseeded[id(generator)] = generator, _random.Random.getstate(generator), place

    def _note_draw(self, number: int) -> None:
        modules, place = callers()
        package = modules[-1].partition(".")[0]
        if package in sys.stdlib_module_names:
            return  # Such as the key of `multiprocessing`, which forks are meant to share.
        self._draws[number] = place
        if "numpy.random.bit_generator" in sys.modules:
            from sakia_numpy import NumpyGenerators

            self._numpy = self._numpy or NumpyGenerators()
            self._numpy.note_draw(number, package == "numpy", is_in_package(place))
