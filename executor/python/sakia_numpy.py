"""NumPy's part of sakia_random.py. It is imported only once `numpy.random` is."""

import gc
import os
import sys
from typing import Any


def has_state_of_its_seed(bits: Any) -> bool:
    """Whether a bit generator has been neither drawn from nor set."""
    equal = sys.modules["numpy"].array_equal
    now, new = bits.state, type(bits)(bits._seed_seq).state
    parts = (now.pop("state"), new.pop("state")), (now, new)
    return all(equal(one[key], other[key]) for one, other in parts for key in one)


class NumpyGenerators:
    """Finds the generators whose entropy came from the system, and renews them in forks."""

    def __init__(self) -> None:
        self._types = sys.modules["numpy.random.bit_generator"]
        self._own: set[int] = set()  # What NumPy drew for its global generator.
        # Bit generators by what they drew, each with whether an installed package made it.
        self._drawers: dict[int, tuple[Any, bool]] = {}
        self._sequences: list[Any] = []
        self._bit_generators: list[Any] = []

    def note_draw(self, number: int, is_numpy_s: bool, is_a_package_s: bool) -> None:
        if is_numpy_s:
            self._own.add(number)
        # The one that draws is being made, so it is young and has no seed yet.
        for each in gc.get_objects(0) + gc.get_objects(1):
            is_unseeded = issubclass(type(each), self._types.BitGenerator) and not each._seed_seq
            if is_unseeded and all(each is not known for known, _ in self._drawers.values()):
                self._drawers[number] = each, is_a_package_s
                return

    def account_for(self, draws: dict[int, str]) -> bool:
        """Removes from `draws` those that forks can do without. Returns False if a generator has
        been used, so that `renew` would not do."""
        # `RandomState(seed)` draws a seed and drops it, and packages draw for their documentation.
        # Those do no harm, unless their generators are found below.
        harmless = self._own | {
            number
            for number, (bits, is_a_package_s) in self._drawers.items()
            if is_a_package_s or not bits._seed_seq
        }
        self._drawers.clear()
        global_bits = sys.modules["numpy.random"].mtrand._rand._bit_generator
        objects = [global_bits, global_bits._seed_seq]
        if draws.keys() != self._own or getattr(objects[1], "n_children_spawned", None):
            gc.collect()
            objects = gc.get_objects()

        def is_drawn(sequence: object) -> bool:
            entropy = getattr(sequence, "entropy", None)
            return isinstance(entropy, int) and entropy in draws

        for each in objects:  # By their types, since `isinstance` would run the code of a proxy.
            if issubclass(type(each), self._types.SeedSequence) and is_drawn(each):
                self._sequences.append(each)
            elif issubclass(type(each), self._types.BitGenerator) and is_drawn(each._seed_seq):
                self._bit_generators.append(each)
        for number in harmless | {bits._seed_seq.entropy for bits in self._bit_generators}:
            del draws[number]
        return all(map(has_state_of_its_seed, self._bit_generators))

    def renew(self) -> None:
        entropies = {old.entropy: int.from_bytes(os.urandom(16)) for old in self._sequences}
        for sequence in self._sequences:
            sequence.__init__(**sequence.state | {"entropy": entropies[sequence.entropy]})
        for bits in self._bit_generators:
            bits.state = type(bits)(bits._seed_seq).state
