"""Common aggregates. None depends on the order of its values, or on how they are divided."""

import numbers
from decimal import Decimal
from fractions import Fraction
from typing import Any, Generic, Protocol, Self, TypeVar, cast

V_contra = TypeVar("V_contra", contravariant=True)
R_co = TypeVar("R_co", covariant=True)
Number = TypeVar("Number", bound=float | Decimal | Fraction)


class Comparable(Protocol):
    def __lt__(self, other: Any, /) -> bool: ...


Ordered = TypeVar("Ordered", bound=Comparable)

FLOAT_BITS = 1074  # Every float is a whole multiple of 2 ** -FLOAT_BITS.


class Aggregate(Protocol[V_contra, R_co]):
    """What a window keeps for a key. It is stored with `pickle`. Its result must not depend on how
    the values are ordered, or divided among aggregates that are then merged."""

    def add(self, value: V_contra, /) -> None: ...

    def merge(self, other: Self, /) -> None: ...

    def result(self) -> R_co: ...


class Count:
    __module__ = "sakia"

    def __init__(self) -> None:
        self.count = 0

    def add(self, value: object) -> None:
        self.count += 1

    def merge(self, other: Self) -> None:
        self.count += other.count

    def result(self) -> int:
        return self.count


class Sum(Generic[Number]):
    """Floats are added exactly, and rounded once. Infinity and NaN are rejected."""

    __module__ = "sakia"

    def __init__(self) -> None:
        self.total: Any = 0  # Of all but the floats.
        self.floats: int | None = None  # Their sum, times 2 ** FLOAT_BITS.

    def add(self, value: Number) -> None:
        if isinstance(value, float):
            numerator, denominator = value.as_integer_ratio()
            scaled = numerator << FLOAT_BITS + 1 - denominator.bit_length()
            self.floats = (self.floats or 0) + scaled
        elif type(value) is int or (isinstance(value, Decimal) and value.is_finite()):
            self.total += value
        elif isinstance(value, numbers.Integral):  # NumPy's would overflow.
            self.total += int(value)
        elif isinstance(value, numbers.Rational):
            self.total += value
        elif isinstance(value, numbers.Real):
            self.add(cast(Number, float(value)))
        else:
            raise TypeError(f"{value!r} is not a finite number")

    def merge(self, other: Self) -> None:
        self.total += other.total
        if other.floats is not None:
            self.floats = (self.floats or 0) + other.floats

    def exact(self) -> Fraction:
        return Fraction(self.total) + Fraction(self.floats or 0, 1 << FLOAT_BITS)

    def result(self) -> Number:
        return cast(Number, self.total if self.floats is None else float(self.exact()))


class Mean:
    """The float that is nearest to the exact mean."""

    __module__ = "sakia"

    def __init__(self) -> None:
        self.sum: Sum[float | Decimal | Fraction] = Sum()
        self.count = 0

    def add(self, value: float | Decimal | Fraction) -> None:
        self.sum.add(value)
        self.count += 1

    def merge(self, other: Self) -> None:
        self.sum.merge(other.sum)
        self.count += other.count

    def result(self) -> float:
        return float(self.sum.exact() / self.count)


class Extreme(Generic[Ordered]):
    def __init__(self) -> None:
        self.best: Ordered | None = None

    @staticmethod
    def beats(value: Ordered, best: Ordered) -> bool:
        raise NotImplementedError

    def add(self, value: Ordered) -> None:
        # These would be taken if they came first, and refused or ignored otherwise.
        if value < value or value != value:
            raise ValueError(f"{value!r} has no place in an order")
        best = self.best
        if best is None or self.beats(value, best) or (value == best and repr(value) < repr(best)):
            self.best = value

    def merge(self, other: Self) -> None:
        self.add(other.result())

    def result(self) -> Ordered:
        return cast(Ordered, self.best)


class Min(Extreme[Ordered]):
    __module__ = "sakia"

    @staticmethod
    def beats(value: Ordered, best: Ordered) -> bool:
        return value < best


class Max(Extreme[Ordered]):
    __module__ = "sakia"

    @staticmethod
    def beats(value: Ordered, best: Ordered) -> bool:
        return best < value
