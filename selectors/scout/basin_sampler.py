"""A margin as the least of several basins, each in a few variables, and a Markov chain that fits them to runs.

A basin is one row of numbers. Most are standard normal before any run, and `_heights` and `_blur` give them their
meaning. The basins compete as risks do in survival analysis: a run shows that none of them lay below its margin,
and that one of them, or the background, lay at it. Births and new variables start from a run and are not
corrected for that, so the chain is a search for likely basins more than an exact posterior.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...scenarios.compiling import compiled
from ...scenarios.variables import Floats

# A basin's numbers: how many variables it has (0: the row is free), its failures' kind, and its shape.
COUNT, KIND, _SLOPE, _RADIUS, _ROUNDNESS, _CURVE, _TURN, _BEND, _NOISE, _MISFIT, _FLAKINESS, SLOTS = range(12)
# Then a slot for each variable. `_VALUES` has a bit for each value of an unordered one that lies in the basin.
COLUMN, _VALUES, _CENTRE, _WEIGHT, _FLOOR, _TILT, SLOT = range(7)
MOST_VARIABLES = 6
WIDTH = SLOTS + MOST_VARIABLES * SLOT
_BITS = 52  # that a float holds
_OTHER_VALUE = 0.3  # how far off a value lies that is not in the basin

_BIRTH_ODDS = 0.1
# The logarithm of the prior odds of each count of variables.
_COUNT_ODDS = (0.0, -1.5, 0.0, 0.0, -1.5, -3.0, -4.5)
_VALUE_ODDS = 0.3
# The hazards of a margin and of a failure that nothing explains.
_STRAY_MARGIN, _STRAY_FAILURE = 0.01, 1e-5
_MASKED = 0.3  # the chance that a failure of another kind hides a basin's own
_OUT_OF_REACH = -9.0


class Sightings(NamedTuple):
    """Runs in the order of their margins, so failures come first."""

    units: Floats  # a row per variable: a share of the range, or an unordered variable's code
    sizes: NDArray[np.int64]  # of each unordered variable; 0 for an ordered one
    margins: Floats  # in units of a typical one, and 0 for a failure
    kinds: NDArray[np.int64]  # of each failure
    measured: int  # the runs from here on show only that the margin was at least so large


@compiled
def _slope(basin: Floats) -> float:
    return math.exp(1.5 + basin[_SLOPE])


@compiled
def _centre(number: float) -> float:
    """Even over the range, with extra weight on its two ends."""
    return min(max(0.5 + 0.6 * math.erf(number / math.sqrt(2)), 0.0), 1.0)


@compiled
def _copy(source: Floats, target: Floats, count: int) -> None:
    """Assigning to a slice would take seconds to compile."""
    for place in range(count):
        target[place] = source[place]


@compiled
def _beyond(number: float, threshold: float) -> float:
    """Often exactly 0, so that a shape is plain until the runs ask for more."""
    return math.copysign(max(abs(number) - threshold, 0.0), number)


@compiled
def _offsets(basin: Floats, units: Floats, sizes: NDArray[np.int64]) -> Floats:
    """Of each point from the centre, along each axis. The first axis may be turned, bent and tilted."""
    count, points = int(basin[COUNT]), units.shape[1]
    offsets, ordered = np.empty((count, points)), 0
    for place in range(count):
        slot = basin[SLOTS + place * SLOT :]
        own, values, centre = units[int(slot[COLUMN])], int(slot[_VALUES]), _centre(slot[_CENTRE])
        if sizes[int(slot[COLUMN])]:
            for row in range(points):
                offsets[place, row] = _OTHER_VALUE * (1 - (values >> int(own[row]) % _BITS & 1))
        else:
            ordered += ordered == place
            for row in range(points):
                offsets[place, row] = own[row] - centre
    turn, bend = _beyond(basin[_TURN], 0.6), 4 * _beyond(basin[_BEND], 1.0)
    if ordered > 1 and (turn or bend):
        along, across = math.cos(turn), math.sin(turn)
        for row in range(points):
            second = along * offsets[1, row] - across * offsets[0, row]
            offsets[0, row] = along * offsets[0, row] + across * offsets[1, row] + bend * second * second
            offsets[1, row] = second
    for place in range(2, ordered):
        tilt = _beyond(basin[SLOTS + place * SLOT + _TILT], 0.8)
        for row in range(points):
            offsets[0, row] += tilt * offsets[place, row]
    return offsets


@compiled
def _heights(basin: Floats, units: Floats, sizes: NDArray[np.int64]) -> Floats:
    offsets, points = _offsets(basin, units, sizes), units.shape[1]
    largest, total = np.zeros(points), np.zeros(points)
    for place in range(len(offsets)):
        slot = basin[SLOTS + place * SLOT :]
        weight = math.exp(0.4 * slot[_WEIGHT] * (1 + 0.3 * abs(slot[_WEIGHT])))
        floor = 0.15 * max(slot[_FLOOR] - 0.5, 0.0)
        for row in range(points):
            offset = weight * max(abs(offsets[place, row]) - floor, 0.0)
            largest[row], total[row] = max(largest[row], offset), total[row] + offset
    roundness = min(max(0.25 + 0.5 * basin[_ROUNDNESS], 0.0), 1.0)  # from a box to a diamond
    curve = min(max(0.8 * basin[_CURVE] - 0.4, 0.0), 1.0)  # from a cone to a bowl
    radius = 0.05 + 0.05 * math.sinh(1.1 * basin[_RADIUS])  # below 0, the basin holds no failure
    depth = radius * (1 - curve + 4 * curve * abs(radius))
    for row in range(points):
        distance = largest[row] + roundness * (total[row] - largest[row])
        total[row] = distance * (1 - curve + 4 * curve * distance) - depth
    return total


@compiled
def heights(basins: Floats, units: Floats, sizes: NDArray[np.int64]) -> Floats:
    """How far outside each basin's failing region each point lies, roughly in shares of a range."""
    result = np.empty((len(basins), units.shape[1]))
    for row in range(len(basins)):
        _copy(_heights(basins[row], units, sizes), result[row], units.shape[1])
    return result


def variables(basin: Floats) -> NDArray[np.intp]:
    return basin[SLOTS + COLUMN :: SLOT][: int(basin[COUNT])].astype(np.intp)


def bottom(basin: Floats, sizes: NDArray[np.int64], rng: np.random.Generator) -> list[float]:
    """A lowest point of the basin, as a share of the range of each of its `variables`."""
    shares = []
    for slot, size in zip(basin[SLOTS:].reshape(-1, SLOT), sizes[variables(basin)].tolist(), strict=False):
        codes = [code for code in range(size) if int(slot[_VALUES]) >> code % _BITS & 1]
        shares.append((codes[rng.integers(len(codes))] + 0.5) / size if size else _centre(slot[_CENTRE]))
    return shares


@compiled
def _blur(basin: Floats) -> tuple[float, float, float]:
    """The noise on a height, the further noise per unit of height, and the chance that the basin lies dormant."""
    dormant = 1 / (1 + math.exp(4.5 - 2.5 * basin[_FLAKINESS]))
    return math.exp(0.9 * basin[_NOISE] - 4.8), math.exp(0.7 * basin[_MISFIT] - 2.4), dormant


@compiled
def _hazards(basin: Floats, seen: Sightings, hazards: Floats) -> float:
    """Fills in how well the basin explains each run. Returns the log chance that it lay below no pass."""
    hazards.fill(0.0)
    if not basin[COUNT]:
        return 0.0
    predicted, unit = _heights(basin, seen.units, seen.sizes), 1 / _slope(basin)
    noise, misfit, dormant = _blur(basin)
    margins, kinds, logarithm, product = seen.margins, seen.kinds, 0.0, 1.0
    for row in range(len(margins)):
        height = margins[row] * unit
        spread = noise + misfit * height
        if height - predicted[row] < _OUT_OF_REACH * spread:
            continue
        above = 1 / (1 + math.exp(min((height - predicted[row]) / spread, 30.0)))
        survival = dormant + (1 - dormant) * above
        if row < len(kinds) and kinds[row] == basin[KIND]:
            hazards[row] = -math.log(survival)
            continue
        if row < len(kinds):
            survival = _MASKED + (1 - _MASKED) * survival
        elif row < seen.measured:
            stretch = unit * (noise + misfit * max(predicted[row], 0.0)) / (spread * spread)
            hazards[row] = (1 - dormant) * above * (1 - above) * stretch / survival
        product *= survival
        if product < 1e-200:
            logarithm, product = logarithm + math.log(product), 1.0
    return logarithm + math.log(product)


@compiled
def _background(numbers: Floats, seen: Sightings, hazards: Floats) -> float:
    """As `_hazards`, for the margins that belong to no basin. They are log-logistic."""
    middle, sharpness, logarithm = 0.5 + numbers[0], math.exp(1 + 0.7 * numbers[1]), 0.0
    hazards.fill(_STRAY_FAILURE)
    for row in range(len(seen.kinds), len(hazards)):
        odds = math.exp(min(sharpness * (math.log(seen.margins[row] + 1e-12) - middle), 30.0))
        hazards[row] = _STRAY_MARGIN + sharpness / (seen.margins[row] + 1e-12) * odds / (1 + odds)
        logarithm -= math.log1p(odds)
    return logarithm


@compiled
def _gain(totals: Floats, old: Floats, new: Floats, seen: Sightings) -> float:
    """In log likelihood, where one risk's hazards change."""
    logarithm, product, failures = 0.0, 1.0, len(seen.kinds)
    for row in range(seen.measured):
        if old[row] != new[row]:
            before, after = totals[row], totals[row] - old[row] + new[row]
            product *= math.expm1(-after) / math.expm1(-before) if row < failures else after / before
            if not 1e-200 < product < 1e200:
                logarithm, product = logarithm + math.log(product), 1.0
    return logarithm + math.log(product)


@compiled
def _nudged(number: float, step: float, rng: np.random.Generator) -> float:
    """A step that leaves the standard normal distribution as it is, so that no prior enters the odds."""
    return math.sqrt(1 - step * step) * number + step * rng.standard_normal()


@compiled
def _anchor(own: Floats, totals: Floats, seen: Sightings, rng: np.random.Generator) -> int:
    """A run with a low margin that this risk explains, or failing that any run."""
    for _ in range(40):
        row = int(seen.measured * rng.random() ** 2.0)
        if row < seen.measured and rng.random() * totals[row] < own[row]:
            return row
    return int(len(totals) * rng.random())


@compiled
def _add_variable(basin: Floats, seen: Sightings, anchor: int, rng: np.random.Generator) -> bool:
    """One at random, centred near the anchor. False where the basin cannot take it."""
    count, column = int(basin[COUNT]), int(rng.random() * len(seen.sizes))
    for place in range(count):
        if count == MOST_VARIABLES or basin[SLOTS + place * SLOT + COLUMN] == column:
            return False
    slot, unit = basin[SLOTS + count * SLOT :], seen.units[column, anchor]
    share = min(max((unit + 0.1 + 0.07 * rng.standard_normal()) / 1.2, 0.02), 0.98)
    slot[COLUMN], slot[_VALUES] = column, 1 << int(unit) % _BITS
    slot[_CENTRE] = 4.91 * (share**0.14 - (1 - share) ** 0.14)  # Tukey's approximation of the normal quantile
    for number in range(_WEIGHT, SLOT):
        slot[number] = rng.standard_normal()
    basin[COUNT] += 1
    return True


@compiled
def _be_born(basin: Floats, model: Floats, seen: Sightings, anchor: int, rng: np.random.Generator) -> None:
    """Near the anchor, and often with a shape like that of `model`."""
    step = 0.4 if model[COUNT] and rng.random() < 0.6 else 1.0
    for number in range(_SLOPE, SLOTS):
        basin[number] = _nudged(model[number], step, rng)
    basin[KIND] = seen.kinds[anchor] if anchor < len(seen.kinds) else 0
    for _ in range(1 + int(2.2 * rng.random() + 0.9)):
        _add_variable(basin, seen, anchor, rng)


@compiled
def _reshape(basin: Floats, seen: Sightings, rng: np.random.Generator) -> float:
    """Changes a few numbers. Returns the log prior odds of the change."""
    step = math.exp(-3.5 * rng.random())
    for _ in range(1 + int(3 * rng.random() ** 2.0)):
        slot = basin[SLOTS + int(rng.random() * basin[COUNT]) * SLOT :]
        size, choice = seen.sizes[int(slot[COLUMN])], rng.random()
        if choice < 0.45:
            number = _SLOPE + int(rng.random() ** 1.2 * (SLOTS - _SLOPE))
            basin[number] = _nudged(basin[number], math.sqrt(step), rng)
        elif choice < 0.7:
            number = _WEIGHT if choice < 0.6 else _FLOOR if choice < 0.66 else _TILT
            slot[number] = _nudged(slot[number], math.sqrt(step), rng)
        elif size:
            bit = 1 << int(rng.random() * size) % _BITS
            slot[_VALUES] = int(slot[_VALUES]) ^ bit
            if slot[_VALUES] == 0:
                return -math.inf
            return math.log(_VALUE_ODDS) * (1 if int(slot[_VALUES]) & bit else -1)
        else:
            slot[_CENTRE] = _nudged(slot[_CENTRE], step, rng)
    return 0.0


@compiled
def _regroup(basin: Floats, seen: Sightings, anchor: int, rng: np.random.Generator) -> float:
    """Reorders the variables, drops one, adds one or does both. Returns the log prior odds of the change."""
    count, choice = int(basin[COUNT]), 1.15 * rng.random() - 0.15
    if choice < 0.65:
        chosen, last = SLOTS + int(rng.random() * count) * SLOT, SLOTS + (count - 1) * SLOT
        for number in range(SLOT):
            basin[chosen + number], basin[last + number] = basin[last + number], basin[chosen + number]
        basin[COUNT] -= choice > 0
    if (choice > 0.25 and not _add_variable(basin, seen, anchor, rng)) or not basin[COUNT]:
        return -math.inf
    if anchor < len(seen.kinds):
        basin[KIND] = seen.kinds[anchor]
    return _COUNT_ODDS[int(basin[COUNT])] - _COUNT_ODDS[count]


@compiled
def walk(basins: Floats, background: Floats, seen: Sightings, steps: int, rng: np.random.Generator) -> Floats:
    """Moves `basins` and `background` on, in place. Returns each one's hazard at each run, the background last."""
    rows, last = len(seen.margins), len(basins)
    hazards, survivals, new = np.empty((last + 1, rows)), np.empty(last + 1), np.empty(rows)
    for risk in range(last):
        survivals[risk] = _hazards(basins[risk], seen, hazards[risk])
    survivals[last] = _background(background, seen, hazards[last])
    totals, basin, numbers = np.zeros(rows), np.empty(WIDTH), np.empty(2)
    for risk, row in np.ndindex(hazards.shape):
        totals[row] += hazards[risk, row]
    for step in range(steps):
        risk, choice, odds = int(rng.random() * last), rng.random(), 0.0
        if step % 100 == 0:
            risk = last
            numbers[0], numbers[1] = _nudged(background[0], 0.15, rng), _nudged(background[1], 0.15, rng)
            survival = _background(numbers, seen, new)
        else:
            _copy(basins[risk], basin, len(basin))
            if not basin[COUNT]:
                if choice > 0.25:
                    continue
                anchor = _anchor(hazards[last], totals, seen, rng)
                _be_born(basin, basins[int(rng.random() * last)], seen, anchor, rng)
                odds = math.log(_BIRTH_ODDS)
            elif choice < 0.05:
                basin[COUNT], odds = 0, -math.log(_BIRTH_ODDS)
            elif choice < 0.3:
                odds = _regroup(basin, seen, _anchor(hazards[risk], totals, seen, rng), rng)
            else:
                odds = _reshape(basin, seen, rng)
            if odds == -math.inf:
                continue
            survival = _hazards(basin, seen, new)
        if math.log(rng.random()) < odds + survival - survivals[risk] + _gain(
            totals, hazards[risk], new, seen
        ):
            for row in range(rows):
                totals[row] += new[row] - hazards[risk, row]
                hazards[risk, row] = new[row]
            survivals[risk] = survival
            if risk == last:
                _copy(numbers, background, len(numbers))
            else:
                _copy(basin, basins[risk], len(basin))
    return hazards
