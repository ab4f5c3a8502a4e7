"""Whole programs as people write them with NumPy. Each takes the module, makes its own data, and gives its results."""

from typing import Any

Module = Any
Array = Any


def gray_scott(np: Module) -> Array:
    """Reaction and diffusion on a torus."""

    def laplacian(field: Array) -> Array:
        return sum(np.roll(field, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * field

    u, v = np.ones((384, 384)), np.zeros((384, 384))
    u[170:210, 150:230], v[170:210, 150:230] = 0.5, 0.25
    for _ in range(150):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.1 * v
    return v


def asian_option(np: Module) -> Array:
    """Prices from simulated paths, for several strikes."""
    shocks = np.random.default_rng(1).standard_normal((60_000, 100))
    paths = 100 * np.exp(np.cumsum(0.0002 + 0.02 * shocks, axis=1))
    average, deepest = paths.mean(axis=1), (1 - paths / np.maximum.accumulate(paths, axis=1)).max(axis=1)
    return np.array([np.maximum(average - strike, 0)[deepest < 0.3].mean() for strike in range(80, 121, 2)])


def logistic_regression(np: Module) -> Array:
    """Gradient descent, with a test in each step."""
    rng = np.random.default_rng(2)
    features = rng.standard_normal((20_000, 40))
    labels = features @ rng.standard_normal(40) + rng.logistic(size=20_000) > 0
    weights = np.zeros(40)
    for _ in range(300):
        chance = 1 / (1 + np.exp(-(features @ weights)))
        gradient = features.T @ (chance - labels) / len(labels) + 1e-3 * weights
        weights -= 0.5 * gradient
        if np.linalg.norm(gradient) < 1e-6:
            break
    return weights


def page_rank(np: Module) -> Array:
    """Power iteration over a list of edges."""
    rng, count = np.random.default_rng(3), 100_000
    sources, targets = rng.integers(count, size=(2, 1_000_000))
    degrees = np.maximum(np.bincount(sources, minlength=count), 1)
    ranks = np.full(count, 1 / count)
    for _ in range(40):
        ranks = 0.15 / count + 0.85 * np.bincount(targets, (ranks / degrees)[sources], count)
    return np.sort(ranks)[-100:]


def bootstrap(np: Module) -> Array:
    """Confidence intervals of a median and a trimmed mean."""
    rng = np.random.default_rng(4)
    sample = rng.gamma(2.0, size=1000)
    resampled = sample[rng.integers(1000, size=(6000, 1000))]
    trimmed = np.sort(resampled, axis=1)[:, 100:-100].mean(axis=1)
    return np.percentile(np.stack([np.median(resampled, axis=1), trimmed]), [2.5, 97.5], axis=1)


def game_of_life(np: Module) -> Array:
    """Bytes and masks."""
    board = (np.random.default_rng(5).random((600, 600)) < 0.3).astype(np.uint8)
    for _ in range(400):
        padded = np.pad(board, 1)
        around = sum(padded[i : i + 600, j : j + 600] for i in range(3) for j in range(3)) - board
        board = ((around == 3) | (board == 1) & (around == 2)).astype(np.uint8)
    return board


def pendulum(np: Module) -> Array:
    """A controller's loop over a few numbers."""
    state, gains, history = np.array([0.4, 0.0]), np.array([12.0, 3.0]), []
    for _ in range(30_000):
        torque = np.clip(-gains @ state, -5, 5)
        state = state + 1e-3 * np.array([state[1], 9.81 * np.sin(state[0]) + torque])
        history.append(state)
    return np.array(history)


def viterbi(np: Module) -> Array:
    """The likeliest path through a small hidden Markov model."""
    rng = np.random.default_rng(6)
    moves, signs = np.log(rng.dirichlet(np.ones(24), 24)), np.log(rng.dirichlet(np.ones(10), 24))
    seen = rng.integers(10, size=15_000)
    best, origins = signs[:, seen[0]], np.zeros((len(seen), 24), int)
    for step in range(1, len(seen)):
        scores = best[:, None] + moves
        origins[step] = scores.argmax(axis=0)
        best = scores.max(axis=0) + signs[:, seen[step]]
    path = [best.argmax()]
    for step in range(len(seen) - 1, 0, -1):
        path.append(origins[step, path[-1]])
    return np.array(path)


def spectrogram(np: Module) -> Array:
    """Windowed transforms of a chirp, in decibels."""
    time = np.arange(3_000_000) / 48_000
    signal = np.sin(2 * np.pi * (200 + 100 * time) * time) + 0.1 * np.cos(9000 * time)
    frames = np.lib.stride_tricks.sliding_window_view(signal, 512)[::256] * np.hanning(512)
    return 10 * np.log10(np.abs(np.fft.rfft(frames)) ** 2 + 1e-3)


def gaussian_process(np: Module) -> Array:
    """Regression with a dense kernel."""
    rng = np.random.default_rng(7)
    known, asked = rng.random((1200, 3)), rng.random((2000, 3))

    def kernel(a: Array, b: Array) -> Array:
        return np.exp(-((a[:, None] - b[None]) ** 2).sum(-1) / 0.1)

    weights = np.linalg.solve(kernel(known, known) + 0.01 * np.eye(1200), np.sin(6 * known).sum(1))
    return kernel(asked, known) @ weights


def visits(np: Module) -> Array:
    """A log's visits: sorted by user and time, cut at long pauses, and summed."""
    rng = np.random.default_rng(8)
    user, time, size = rng.integers(20_000, size=10**6), rng.random(10**6) * 86_400, rng.pareto(3, 10**6)
    order = np.lexsort((time, user))
    user, time, size = user[order], time[order], size[order]
    starts = np.flatnonzero(np.concatenate([[True], (np.diff(user) != 0) | (np.diff(time) > 1800)]))
    return np.histogram(np.add.reduceat(size, starts), 40, (0, 10))[0]


def ray_tracer(np: Module) -> Array:
    """Shaded spheres, a ray for each pixel."""
    across, down = np.meshgrid(np.linspace(-1, 1, 800), np.linspace(-0.75, 0.75, 600))
    rays = np.stack([across, down, np.ones_like(across)], axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    nearest, shade = np.full(across.shape, np.inf), np.zeros(across.shape)
    for centre in np.random.default_rng(9).uniform([-3, -2, 4], [3, 2, 9], (12, 3)):
        along = (rays * centre).sum(-1)
        inside = along**2 - centre @ centre + 0.49
        distance = np.where(inside > 0, along - np.sqrt(np.abs(inside)), np.inf)
        hit = distance < nearest
        normals = (rays[hit] * distance[hit][:, None] - centre) / 0.7
        nearest[hit], shade[hit] = distance[hit], np.maximum(normals @ np.array([0.5, -0.7, -0.5]), 0.05)
    return shade


PROGRAMS = [
    gray_scott, asian_option, logistic_regression, page_rank, bootstrap, game_of_life, pendulum, viterbi, spectrogram,
    gaussian_process, visits, ray_tracer,
]  # fmt: skip
