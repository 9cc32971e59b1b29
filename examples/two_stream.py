"""The two-stream instability of a cold plasma, by the particle-in-cell method.

Two beams of electrons pass through each other. The box is as long as the wave that grows fastest,
whose rate is the plasma frequency over the square root of 8.
"""

import command_line
import numpy as np
from matplotlib.figure import Figure

import arrayctx
from arrayctx import Array

#: In units of the beams' speed and of the plasma frequency.
LENGTH, GROWTH_RATE = 2 * np.pi / 0.375**0.5, 8**-0.5
CELLS, DT, STEPS_PER_CALL, CALLS = 128, 0.05, 40, 25
#: Between these times the growing mode is on its own, and still small.
LINEAR = (15, 30)


def solve(
    actx: arrayctx.ArrayContext, particles: int, progress: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last positions and speeds, and the amplitude of the field's first mode at each step."""
    xp, waves = actx.np, 2 * np.pi * np.fft.rfftfreq(CELLS, LENGTH / CELLS)
    # Multiplying a spectrum by this integrates it, which gives the field from the charge.
    integral = actx.from_numpy(np.append(0, 1 / (1j * waves[1:])))

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        x, v = state
        place = x * (CELLS / LENGTH)
        left = xp.floor(place).astype(np.int64)
        cells, shares = (left % CELLS, (left + 1) % CELLS), (1 - (place - left), place - left)
        density = xp.zeros(CELLS)
        for cell, share in zip(cells, shares, strict=True):
            density = xp.at(density)[cell].add(share)
        modes = -integral * xp.fft.rfft(density * (CELLS / len(x)))
        field = xp.fft.irfft(modes)
        v = v - DT * sum(share * field[cell] for cell, share in zip(cells, shares, strict=True))
        return ((x + DT * v) % LENGTH, v), 2 * abs(modes[1]) / CELLS

    advance = actx.compile(lambda state: actx.scan(step, state, None, length=STEPS_PER_CALL))
    # With equally many particles of a beam in each cell, the density starts without noise.
    each = CELLS * max(particles // (2 * CELLS), 1)
    x = np.tile((np.arange(each) + 0.5) * LENGTH / each, 2)
    state = actx.from_numpy((x + 1e-6 * np.sin(waves[1] * x), np.repeat([1.0, -1.0], each)))
    history = []
    with command_line.time_bar(CALLS * STEPS_PER_CALL * DT, progress) as bar:
        for _ in range(CALLS):
            state, amplitudes = advance(state)
            history.append(actx.to_numpy(amplitudes))
            bar.update(STEPS_PER_CALL * DT)
    return *actx.to_numpy(state), np.concatenate(history)


def growth(amplitudes: np.ndarray) -> np.ndarray:
    """The slope and the offset of the line that fits the logarithm of the *amplitudes*."""
    t = DT * np.arange(len(amplitudes))
    linear = (t > LINEAR[0]) & (t < LINEAR[1])
    return np.polyfit(t[linear], np.log(amplitudes[linear]), 1)


def draw(x: np.ndarray, v: np.ndarray, amplitudes: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for beam in zip(np.split(x, 2), np.split(v, 2), strict=True):
        left.plot(*beam, ",")
    left.set(title="the two beams at the end", xlabel="x", ylabel="v")
    t = DT * np.arange(len(amplitudes))
    right.semilogy(t, amplitudes, label="particle-in-cell")
    theory = np.exp(GROWTH_RATE * t + growth(amplitudes)[1])
    right.semilogy(t[theory < 2], theory[theory < 2], "k--", label="linear theory")
    right.set(title="amplitude of the electric field", xlabel="t")
    right.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = command_line.make_parser(__doc__, "two_stream.png")
    parser.add_argument(
        "--particles", type=command_line.at_least(1), default=400_000, help="roughly how many"
    )
    options = parser.parse_args()
    actx = command_line.make_context(parser, options.backend)

    print(f"Two streams of {options.particles:,} particles, with {type(actx).__name__}")
    x, v, amplitudes = solve(actx, options.particles, progress=True)
    print(f"growth rate: {growth(amplitudes)[0]:.4f}; in theory {GROWTH_RATE:.4f}")
    draw(x, v, amplitudes, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
