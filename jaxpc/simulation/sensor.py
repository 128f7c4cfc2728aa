"""What the instrument records of each pulse: a noisy position, an intensity and a camera's colour."""

import math

import numpy as np

from jaxpc.simulation.raycast import MISS, kernel

POINT = np.dtype(
    [
        *[(name, "f8") for name in ("x", "y", "z")],
        *[(name, "u2") for name in ("red", "green", "blue", "intensity")],
        ("gps_time", "f8"),
        ("scan_angle_rank", "i2"),  # whole degrees from straight down, positive to the left
        ("classification", "u1"),
        ("synthetic", "u1"),  # the LAS flag for a point that was not measured
    ]
)
RANGE_NOISE = 0.006  # metres, one standard deviation
SKY = (0.72, 0.79, 0.88)
PARALLAX = 0.6  # the share of points that the camera colours from a neighbouring pulse's target


@kernel
def record(
    solids: np.ndarray,
    hits: tuple[np.ndarray, np.ndarray, np.ndarray],
    origins: np.ndarray,
    planes: np.ndarray,
    first_angles: np.ndarray,
    times: np.ndarray,
    pulse_interval: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Turn the result of `raycast.cast` into points, in the order of their pulses."""
    struck, ranges, incidence = hits
    profiles, pulses = struck.shape
    step = 2 * math.pi / pulses
    cosines, sines = np.cos(step * np.arange(pulses)), np.sin(step * np.arange(pulses))
    points, count = np.empty(struck.size, POINT), 0
    for profile in range(profiles):
        origin, plane = origins[profile], planes[profile]
        exposure = 1 + 0.25 * _wave(times[profile] / 7)
        for pulse in range(pulses):
            if struck[profile, pulse] == MISS:
                continue
            solid = solids[struck[profile, pulse]]
            if solid.echo < 1 and rng.random() > solid.echo:
                continue
            point = points[count]
            count += 1

            distance = ranges[profile, pulse] + RANGE_NOISE * rng.standard_normal()
            u, v = distance * cosines[pulse], distance * sines[pulse]
            point.x = x = origin[0] + u * plane[0, 0] + v * plane[1, 0]
            point.y = y = origin[1] + u * plane[0, 1] + v * plane[1, 1]
            point.z = z = origin[2] + u * plane[0, 2] + v * plane[1, 2]
            point.gps_time = times[profile] + pulse * pulse_interval
            point.scan_angle_rank = round(math.degrees(first_angles[profile] + pulse * step))
            point.classification, point.synthetic = solid.code, 1

            stain = 1 + 0.12 * _wave(0.9 * x + 0.4 * z + _wave(0.7 * y))
            power = solid.reflectance * stain * (0.35 + 0.65 * incidence[profile, pulse])
            point.intensity = _16_bit(power * (0.7 + 0.6 * rng.random()) / (1 + distance / 25))

            # Cables, pole edges and the rims of crowns come out in the colour of what is behind them.
            seen = struck[profile, (pulse + 1) % pulses if rng.random() < PARALLAX else pulse]
            if seen == MISS:
                red, green, blue = SKY
            else:
                colour = solids[seen].colour
                sun = _wave(0.07 * x + 0.05 * z + 0.3 * _wave(0.11 * y)) + _wave(0.06 * y + 0.04 * z)
                light = stain * min(1.1, max(0.55, 1 + 2 * sun))
                red, green, blue = light * colour[0], light * colour[1], light * colour[2]
            grain = exposure * (0.85 + 0.3 * rng.random())
            point.red = _16_bit(grain * red + 0.04 * rng.random())
            point.green = _16_bit(grain * green + 0.02)
            point.blue = _16_bit(grain * blue + 0.04 * rng.random())
    return points[:count]


@kernel
def _wave(turns: float) -> float:
    """Nearly a sine of period one, and much quicker at map coordinates."""
    phase = 2 * (turns - math.floor(turns)) - 1
    return 4 * phase * (1 - abs(phase))


@kernel
def _16_bit(fraction: float) -> int:
    return int(65535 * min(fraction, 1.0))
