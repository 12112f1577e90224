"""Makes random generators behave in forked executors as if each had done the imports itself."""

import _random
import gc
import os
import sys
from types import FrameType
from typing import Any

# A generator of Python's or NumPy's. Neither module is imported here, since that takes time.
Generator = Any


def importer() -> tuple[str, str]:
    """The name of the module whose top level is running, and the file and line that it is at."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None:
        return "", "a thread"
    return frame.f_globals.get("__name__", ""), f"{frame.f_code.co_filename}:{frame.f_lineno}"


def is_running(module: str) -> bool:
    """Whether a function of that module is among the callers, up to the nearest top level."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        if frame.f_globals.get("__name__") == module:
            return True
        frame = frame.f_back
    return False


def is_in_package(place: str) -> bool:
    return "/site-packages/" in place or "/dist-packages/" in place


def has_state_of_its_seed(bits: Generator) -> bool:
    """Whether one of NumPy's bit generators has been neither drawn from nor set."""
    equal = sys.modules["numpy"].array_equal
    now, new = bits.state, type(bits)(bits._seed_seq).state
    inner_now, inner_new = now.pop("state"), new.pop("state")
    pairs = [(now[key], new[key]) for key in now]
    return all(equal(*pair) for pair in pairs + [(inner_now[k], inner_new[k]) for k in inner_now])


class RandomWatch:
    """Notes what imports take from the system's randomness. A generator that was seeded from it and
    is still unused gets a new seed in each fork. Any other use rules forks out, since they would
    all have the same numbers."""

    def __init__(self) -> None:
        self._is_watching = False
        self._urandom = os.urandom
        self._seed = _random.Random.seed
        # The numbers from `os.urandom`, each with its place.
        self._draws: dict[int, str] = {}
        self._numpy_s_own: set[int] = set()
        self._drawers: dict[int, Generator] = {}  # NumPy's bit generators, by what they drew.
        # Instances of `random.Random` by their IDs, each with its first state and its place.
        self._unseeded: dict[int, tuple[Generator, object, str]] = {}
        self._seeded_global: object = None  # The state of the module `random`, if it was seeded.
        self._sequences: list[Generator] = []  # NumPy's, with entropy from the system.
        self._bit_generators: list[Generator] = []  # Those that were made of them.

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
        # These do no harm, unless their generators are found below. `RandomState(seed)` draws a
        # seed and drops it, and packages make examples for their documentation.
        harmless = self._numpy_s_own | {
            number
            for number, bits in self._drawers.items()
            if not bits._seed_seq or is_in_package(self._draws[number])
        }
        if "numpy.random" in sys.modules and (obstacle := self._find_numpy_s_generators()):
            return obstacle
        renewed = {bits._seed_seq.entropy for bits in self._bit_generators} | harmless
        places = (place for number, place in self._draws.items() if number not in renewed)
        return next((f"takes random numbers from the system at {place}" for place in places), "")

    def renew_generators(self) -> None:
        """In a new fork."""
        for generator, _, _ in self._unseeded.values():
            self._seed(generator)
        if self._seeded_global:  # Python has given it a new seed, as at every fork.
            sys.modules["random"].setstate(self._seeded_global)
        entropies = {old.entropy: int.from_bytes(os.urandom(16)) for old in self._sequences}
        for sequence in self._sequences:
            sequence.__init__(**sequence.state | {"entropy": entropies[sequence.entropy]})
        for bits in self._bit_generators:
            bits.state = type(bits)(bits._seed_seq).state

    @staticmethod
    def _install(seed: Any, urandom: Any) -> None:
        generator_type: Any = _random.Random
        generator_type.seed = seed
        os.urandom = urandom
        if random := sys.modules.get("random"):
            vars(random)["_urandom"] = urandom

    def _note_unseeded(self, generator: Generator) -> None:
        place = importer()[1]
        if is_in_package(place) and is_running("tempfile"):
            return  # It makes a new generator in each process by itself.
        self._unseeded[id(generator)] = generator, _random.Random.getstate(generator), place

    def _note_draw(self, number: int) -> None:
        module, place = importer()
        if module.partition(".")[0] in sys.stdlib_module_names:
            return  # Such as the key of `multiprocessing`, which forks are meant to share.
        self._draws[number] = place
        if bits := self._find_unfinished_bit_generator():
            self._drawers[number] = bits
        if module.startswith("numpy."):
            self._numpy_s_own.add(number)

    def _find_unfinished_bit_generator(self) -> Generator | None:
        """One that is being made, and so has no seed yet."""
        kind = getattr(sys.modules.get("numpy.random.bit_generator"), "BitGenerator", ())
        young = (each for age in (0, 1) for each in gc.get_objects(age))
        made = (each for each in young if issubclass(type(each), kind) and not each._seed_seq)
        return next((each for each in made if each not in self._drawers.values()), None)

    def _find_numpy_s_generators(self) -> str:
        numpy_random = sys.modules["numpy.random"]
        global_bits = numpy_random.mtrand._rand._bit_generator
        objects = [global_bits, global_bits._seed_seq]
        if self._draws.keys() != self._numpy_s_own or self._has_spawned(global_bits._seed_seq):
            self._drawers.clear()
            gc.collect()
            objects = gc.get_objects()

        def is_unseeded(sequence: object) -> bool:
            entropy = getattr(sequence, "entropy", None)
            return isinstance(entropy, int) and entropy in self._draws

        # By their types, since `isinstance` would run the code of a proxy.
        sequence_type, bits_type = numpy_random.SeedSequence, numpy_random.BitGenerator
        for each in objects:
            if issubclass(type(each), sequence_type) and is_unseeded(each):
                self._sequences.append(each)
            elif issubclass(type(each), bits_type) and is_unseeded(each._seed_seq):
                if not has_state_of_its_seed(each):
                    return "draws from one of NumPy's generators without a seed"
                self._bit_generators.append(each)
        return ""

    @staticmethod
    def _has_spawned(sequence: object) -> bool:
        return getattr(sequence, "n_children_spawned", 0) > 0
