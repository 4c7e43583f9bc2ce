"""Python's own constructs, and the ways that active data might slip out of sight."""

import collections
import contextlib
import copy
import ctypes
import dataclasses
import functools
import gc
import heapq
import io
import itertools
import json
import logging
import math
import operator
import pickle
import statistics
import struct
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest

import s2s

X = np.array([0.3, 1.1, 0.7, 1.6])
STATE = {}
LAST = None


class Vector:
    def __init__(self, x, y):
        self.x, self.__y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.__y + other.__y)

    def __rmul__(self, k):
        return Vector(k * self.x, k * self.__y)

    def __neg__(self):
        return -1.0 * self

    def __abs__(self):
        return math.hypot(self.x, self.__y)

    def __float__(self):
        return float(self.x * self.__y)

    def __iter__(self):
        yield self.x * 2
        yield self.__y * 3

    @property
    def area(self):
        return self.x * self.__y

    @area.setter
    def area(self, value):
        self.__y = value / self.x

    @functools.cached_property
    def square(self):
        return self.x**2

    @classmethod
    def unit(cls, angle):
        return cls(math.cos(angle), math.sin(angle))


class Heavy(Vector):
    def __init__(self, x, y):
        super().__init__(x * x, y)

    @property
    def area(self):
        return super().area ** 2

    def __getattr__(self, name):
        return self.x * len(name)


class Scaled:
    def __init__(self, data):
        object.__setattr__(self, "data", data)

    def __setattr__(self, name, value):
        super().__setattr__(name, value * self.data[0])

    def __len__(self):
        return len(self.data)

    def __getitem__(self, k):
        return self.data[k] ** 2

    def __setitem__(self, k, value):
        self.data[k] = np.sin(value)

    def __call__(self, k):
        return self.data * k

    def __enter__(self):
        return self.data[0] * 3, self.data[1:3]

    def __exit__(self, *details):
        self.data *= self.data


class Countdown:
    def __init__(self, x):
        self.x, self.n = x, 3

    def __iter__(self):
        return self

    def __next__(self):
        if not self.n:
            raise StopIteration
        self.n -= 1
        return self.x**self.n


@dataclasses.dataclass(frozen=True, slots=True)
class Disc:
    radius: float
    factor: dataclasses.InitVar[float] = 2.0
    notes: list = dataclasses.field(default_factory=list)
    area: float = dataclasses.field(init=False)

    def __post_init__(self, factor):
        object.__setattr__(self, "area", factor * self.radius**2)


Pair = collections.namedtuple("Pair", "a b")


def doubled(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return 2 * f(*args, **kwargs)

    return wrapper


@doubled
def power(x, *, n=3):
    return x**n


@functools.cache
def remembered(t):
    return math.sin(t)


@functools.singledispatch
def size(x):
    return x * x


@contextlib.contextmanager
def squared_afterwards(name):
    yield
    STATE[name] = STATE[name] ** 2


def read_global():
    return LAST * LAST


def operators(x):
    v = -(x[2] * Vector(x[0], x[1]) + 2.0 * Vector.unit(x[3]))
    v.area += x[0]
    heavy = Heavy(*x[:2])
    return [abs(v), float(v), math.sin(v), v.square, v.square, heavy.area, heavy.other, getattr(v, "area"), *v]  # noqa: B009


def containers(x):
    s = Scaled(x.copy())
    s[1] += x[0]
    s.extra = x[1]
    with s as (a, (b, c)):
        total = a * b * c
    return [
        total,
        s.extra,
        s(x[2]),
        np.array(s),
        list(s),
        list(reversed(s)),
        sum(Countdown(x[0])),
        next(Countdown(x[1])),
    ]


def records(x):
    disc, pair = Disc(x[0], x[1]), Pair(*x[2:])._replace(b=x[0] * x[1])
    space = types.SimpleNamespace(k=x[1] ** 2)
    return (
        disc.area,
        dataclasses.replace(disc, radius=x[2], factor=1).area,
        pair.a * pair.b,
        space.k,
        Pair._make(x[:2]).a,
    )


def unpacking(x):
    whole = first, *middle, last = x
    (a, b), (c, d) = x.reshape(2, 2)
    y = np.zeros(3)
    y[0], y[1:] = last, middle
    rows = [i * p * q for i, (p, q) in enumerate(x.reshape(2, 2))]
    return first * a, b * c * d, y, rows, whole * 2, [(t := x[0] * 2), t * t]


def iteration(x):
    items, queue, heap = [], collections.deque(x), []
    items += list(x)
    items.extend(x * x)
    items[:2] = x[2:] ** 3
    for value in x:
        heapq.heappush(heap, value * 2)
    table = dict(zip("abcd", x, strict=True))
    sums = collections.defaultdict(float)
    for k, value in enumerate(reversed(x)):
        sums[k % 2] += value**2
    return [
        items,
        queue.pop(),
        heap[0],
        table["c"],
        list(sums.values()),
        max(x),
        min(x, key=math.cos),
        sorted(x),
        tuple(x),
    ]


def higher_order(x):
    return [
        list(map(math.sin, x)),
        list(map(lambda a, b: a * b, x, x[1:])),
        list(filter(lambda t: t > 1, x)),
        functools.reduce(operator.mul, x),
        list(itertools.accumulate(x, operator.mul)),
        list(itertools.starmap(pow, itertools.pairwise(x))),
        list(itertools.chain.from_iterable(x.reshape(2, 2))),
        [math.fsum(x), math.prod(x), sum(x), math.dist(x[:2], x[2:]), math.log(x[0], x[1]), statistics.fmean(x)],
        [statistics.geometric_mean(x), statistics.fmean(t * t for t in x)],
        [functools.partial(power, n=2)(x), power(x), remembered(x[0]), size(x[1]), operator.itemgetter(2)(x)],
        [operator.methodcaller("sum")(x), operator.attrgetter("area")(Vector(*x[:2])), x.__mul__(x), x[0].__neg__()],
    ]


def generators(x):
    def scaled(values):
        factor = yield 0.0
        yield from values
        yield factor * x[0]

    source = scaled(x)
    next(source)
    return source.send(x[1]), list(source), sum(t * t for t in x)


def control(x):
    class Local:
        k = x[0] * x[1]

    def times(t, k=x[2] * 2):  # noqa: B008
        nonlocal total
        total *= t * k

    total = x[0]
    try:
        times(x[1])
        raise ValueError(total * 2)
    except ValueError as error:
        total += error.args[0]
    finally:
        total **= 2
    match Pair(total, x[3]):
        case Pair(a, b) if a > 0:
            total = a * b
    return total, Local.k


def through_globals(x):
    global LAST
    LAST = x[0] * x[1]
    with squared_afterwards("x"):
        STATE["x"] = x * 2
    return read_global(), STATE.pop("x")


def conversions(x):
    clone = copy.deepcopy({"array": x, "items": [x[0], float(x[1])], "object": Vector(x[2], x)})
    return [
        float(x[0]),
        complex(x[1], x[2]),
        x.tolist(),
        copy.copy(x),
        clone["array"],
        clone["items"],
        clone["object"].area,
    ]


def thread_pool(x):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(math.sin, x)), pool.submit(lambda: x @ x).result()


def printing(x):
    print(x, f"{x[0]:.3f}", "%g" % x[1], "{}".format(x), repr(x), file=io.StringIO())  # noqa: UP031, UP032
    logging.getLogger("test").debug("%s", x)
    return x * int(x[1]) * round(x[3]) * np.count_nonzero(x > 1) * bool(np.isfinite(x).all())


class Lazy:
    def __init__(self, x):
        self.x = x

    def __len__(self):
        self.square = self.x**2
        return 1

    def __eq__(self, other):
        return self.x - other

    def __round__(self):
        return self.x * 3


def implicit_calls(x):
    lazy, first = Lazy(x), x[0] if np.__version__ >= "2.4" else float(x[0])  # NumPy 2.0 takes `lazy` for an array
    return lazy.square if lazy else None, first == lazy, round(lazy), sum(collections.UserList(x)), divmod(x, 0.25)


def shuffled(x):
    rng, y = np.random.default_rng(0), x * x
    rng.shuffle(y)
    return y, rng.permutation(x), rng.choice(x, 3), [value for _, value in np.ndenumerate(x)], np.nanvar(x)


def structured(x):
    points = np.zeros(4, [("mass", float), ("kind", np.int32), ("at", float, 2)])
    points["mass"], points["at"][:, 1] = x, x * x
    points[0]["mass"] *= x[1]
    points[1] = (x[2], 7, x[:2])
    points[2] = points[0]
    chosen = points[[0, 0, 1, 2]].copy()
    return chosen["mass"] * chosen["at"].sum(1), [p["mass"] for p in points]


def overwritten_constants(x):
    noise, index, total = np.ones(4), [0, 1], 0.0
    for seed in range(3):
        total += np.sum(noise * x * x) + x[index] @ noise[:2]
        np.random.default_rng(seed).random(out=noise)
        index[0] += 1
    noise *= x
    total += noise.sum()
    np.random.default_rng(0).random(out=noise)
    return total + noise @ x


def loop_that_writes_ahead(x):
    y = np.ones(4)
    for k, value in enumerate(y):
        y[(k + 1) % 4] = value * x[k]
    return y


PROGRAMS = [
    operators, containers, records, unpacking, iteration, higher_order, generators, control, through_globals,
    conversions, thread_pool, printing, structured, overwritten_constants, loop_that_writes_ahead, implicit_calls,
    shuffled,
]  # fmt: skip


@pytest.mark.parametrize("f", PROGRAMS)
def test_program(check, f):
    check(f, X)


def in_a_thread(x):
    out = []
    thread = threading.Thread(target=lambda: out.append(x.sum()))
    thread.start()
    thread.join()
    return out[0]


def swallowed(x):
    try:
        return pickle.loads(pickle.dumps(x))
    except Exception:
        return 0.0


def through_a_file(x):
    np.save(file := io.BytesIO(), x)
    return np.load(io.BytesIO(file.getvalue()))


def matched(x):
    match Vector(x[0], x[1]):
        case Vector(area=area):
            return area


def evaluated(x):
    return eval("x[0] * 2")


def cached_by_value(x):
    return {0.3: 0.09}[x[0]]


KEPT = {"key": (0.3, 2), "value": 0.09}


def cached_by_numbers(x):
    key = (float(x[0]), 2)
    if key != KEPT["key"]:
        KEPT["key"], KEPT["value"] = key, x[0] ** 2
    return KEPT["value"]


def bisected(f, low=0.0, high=2.0):
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (low, middle) if f(middle) > 0 else (middle, high)
    return low


def golden(f, low=0.0, high=2.0):
    for _ in range(30):
        left, right = high - 0.618 * (high - low), low + 0.618 * (high - low)
        low, high = (low, right) if f(left) < f(right) else (left, high)
    return low


def test_a_generator_that_only_passes_items_on(check):
    check(lambda x: (sum(row for row in np.outer(x, x)), sum(t for t in list(x)), sum(x for _ in range(2))), X)


def test_a_search_that_is_corrected_and_a_count_are_not_refused():
    def root(a):
        r = bisected(lambda t: t * t - a)
        return r - (r * r - a) / (2 * r)

    assert s2s.grad(root)(2.0) == pytest.approx(0.5 / math.sqrt(2), rel=1e-5)
    x = np.random.default_rng(0).normal(size=500)
    assert not s2s.grad(lambda x: float(len([t for t in x if t > 0])))(x).any()


namespace = {}
exec("def sourceless(x):\n try: return x * x\n except TypeError: pass", namespace)

ESCAPES = {
    "dumps": swallowed,
    "hand-made cache": lambda x: 1.0 if np.array_equal(x, X) else x[0],
    "cache by a tuple": lambda x: 1.0 if tuple(x) == tuple(X) else x[0],
    "joined text": lambda x: np.array(" ".join(map(repr, x.tolist())).split(), float),
    "cache by numbers": cached_by_numbers,
    "bisection": lambda x: bisected(lambda t: t * t - x[0]) ** 2,
    "golden section": lambda x: golden(lambda t: (t - x[0]) ** 2),
    "a line of text": lambda x: float(f"the first of these {x.size} numbers has the value {x[0]:.17g}".split()[-1]),
    "in a pattern": matched,
    "read back": through_a_file,
    "float64 of text": lambda x: np.float64(str(x[0])),
    "Thread": in_a_thread,
    "eval": evaluated,
    "cache": cached_by_value,
    "sourceless": lambda x: namespace["sourceless"](x),
    "pack": lambda x: struct.unpack("d", struct.pack("d", x[0])),
    "tobytes": lambda x: np.frombuffer(x.tobytes()),
    "int64": lambda x: x.view(np.int64) * 1.0,
    "ctypes": lambda x: x.ctypes.data_as(ctypes.POINTER(ctypes.c_double))[0],
    "c_double": lambda x: ctypes.c_double(x[0]).value,
    "memoryview": lambda x: memoryview(x)[0],
    "nditer": lambda x: [2 * t for t in np.nditer(x, ["buffered"], op_dtypes=[complex])],
    "objects": lambda x: np.array(list(x), object) * 2,
    "masked": lambda x: np.ma.array(x) * np.ma.array(x) @ x,
    "f-string": lambda x: float(f"{x[0]}"),
    "text": lambda x: float(repr(x.item(0))),
    "from text": lambda x: json.loads(json.dumps(x.tolist())),
    "as_integer_ratio": lambda x: operator.truediv(*x.item(0).as_integer_ratio()),
    "inside a Vector": lambda x: Vector(x[0], 1.0),
}


@pytest.mark.parametrize("name", ESCAPES)
def test_escape_is_refused(name):
    with pytest.raises(s2s.Error, match=r"test_python\.py:\d+"):
        s2s.vjp(ESCAPES[name], X)


def test_refusal_names_the_call_and_the_remedy():
    with pytest.raises(s2s.Error, match=r"(?s)`pickle.dumps`.*return pickle.loads.*s2s.defvjp\(pickle.dumps"):
        s2s.vjp(swallowed, X)


def test_errors_of_the_plain_call_surface():
    for error, f in [
        (IndexError, lambda x: x[9]),
        (ValueError, lambda x: math.sqrt(-x[0])),
        (ZeroDivisionError, lambda x: float(x[0]) / 0),
        (TypeError, lambda x: operator.iadd(np.zeros(4, int), x)),
        (TypeError, lambda x: operator.imul(x, 1j)),
        (ValueError, lambda x: operator.iadd(x, np.ones((2, 4)))),
    ]:
        with pytest.raises(error):
            s2s.vjp(f, X.copy())


def test_scalars_are_plain_and_an_equal_constant_stays_constant():
    seen, t = [], 2.0
    _, pullback = s2s.vjp(lambda x: seen.append(x * t) or x * t * 2.0, t)
    assert pullback(1.0) == (4.0,)
    assert [type(value) for value in seen] == [float]


def test_zero_adjoints_hide_infinite_partials():
    def f(x):
        with np.errstate(all="ignore"):
            return np.where(x > 0, np.sqrt(x) + np.log(x), 0).sum() + np.sqrt(np.maximum(x, 0)).sum() + abs(x[1])

    x = np.array([-1.0, 0.0, 4.0])
    np.testing.assert_allclose(s2s.vjp(f, x)[1](1.0)[0][[0, 2]], [0, 0.75])
    matrix = np.array([[1.0, 2.0], [np.nan, np.inf]])
    np.testing.assert_array_equal(s2s.vjp(lambda x: (matrix @ x)[0], np.ones(2))[1](1.0)[0], [1, 2])


def test_hessian_where_a_residual_is_zero():
    (product,) = s2s.hvp(lambda x: np.sum((np.sin(x) - np.sin(X)) ** 2), (X,), (np.ones(4),))
    np.testing.assert_allclose(product, 2 * np.cos(X) ** 2)


def test_determinant_of_a_singular_matrix(check):
    check(np.linalg.det, np.arange(9.0).reshape(3, 3))


def test_nested_derivatives_keep_their_perturbations_apart():
    def reverse(f, x):
        return s2s.vjp(f, x)[1](1.0)[0]

    def forward(f, x):
        return s2s.jvp(f, (x,), (1.0,))[1]

    for outer, inner in itertools.product((reverse, forward), repeat=2):
        assert outer(lambda x, inner=inner: x * inner(lambda y: x + y, x), 3.0) == 1
        third = outer(lambda a, inner=inner: inner(lambda b: reverse(math.sin, b), a), 0.5)
        assert third == pytest.approx(-math.cos(0.5))


def test_checkpoint_and_pool_of_threads(check, tmp_path):
    def f(x):
        np.save(tmp_path / "x.npy", x)
        with ThreadPool(2) as pool, open(tmp_path / "log", "a") as log:
            log.write(json.dumps({"first": x[0]}))
            return pool.starmap(math.hypot, zip(x, x * x, strict=True))

    check(f, X)


def test_deep_recursion():
    def power(t, n):
        return power(t, n - 1) * t if n else 1.0

    limit = sys.getrecursionlimit()
    assert s2s.grad(power)(1.0, 800) == 800 and sys.getrecursionlimit() == limit


def test_cached_property_of_an_argument():
    @dataclasses.dataclass
    class Shape:
        sides: np.ndarray
        area = functools.cached_property(lambda self: self.sides @ self.sides)

    shape = Shape(X)
    for _ in range(2):
        np.testing.assert_allclose(s2s.grad(lambda shape: shape.area)(shape).sides, 2 * X)


def test_weak_references(check):
    vector = Vector(0.0, 2.0)
    proxy = weakref.proxy(vector)

    def f(x):
        proxy.x = x[0]
        return proxy.area * weakref.ref(vector)().x

    check(f, X)


class Deferred:
    def __init__(self, x):
        self.x = x

    norm = functools.cached_property(lambda self: self.x @ self.x)

    def __lt__(self, other):
        return self.norm < other.norm

    def __repr__(self):
        return f"Deferred({self.norm})"

    def __contains__(self, t):
        return t < self.norm


@pytest.mark.parametrize(
    "first", [print, str, lambda a: f"is {a}", lambda a: 1 in a, lambda a: max(a, a), lambda a: sorted([a, a])]
)
def test_lazy_attribute_that_a_special_method_fills(check, first):
    def f(x):
        first(lazy := Deferred(x))
        return lazy.norm

    check(f, X, order=1)


def test_logging_and_assertions_pass():
    def f(x):
        assert np.array_equal(x, X)
        assert ", ".join(f"{t:.1f}" for t in x) == "0.3, 1.1, 0.7, 1.6"
        return x @ x

    np.testing.assert_allclose(s2s.grad(f)(X), 2 * X)


LARGE = np.linspace(1, 2, 20_000)


def test_large_argument_is_a_variable_of_its_own():
    np.testing.assert_allclose(s2s.grad(lambda x: x @ LARGE)(LARGE), LARGE)
    np.testing.assert_allclose(s2s.grad(lambda x, held: x @ held["y"][::-1])(LARGE, {"y": LARGE[::-1]}), LARGE)
    x = LARGE.copy()
    np.testing.assert_allclose(s2s.grad(lambda x: np.square(x, out=x).sum())(x), 2 * LARGE)
    np.testing.assert_allclose(x, LARGE**2)


def test_nothing_of_the_user_is_kept():
    gc.disable()
    try:
        x, buffer = X.copy(), np.zeros(4)
        references = [weakref.ref(x), weakref.ref(buffer)]
        _, pullback = s2s.vjp(lambda x, buffer: np.sin(x, out=buffer) @ x, x, buffer, argnums=0)
        del x, buffer
        assert [reference() for reference in references] == [None, None]
        np.testing.assert_allclose(pullback(1.0)[0], np.sin(X) + X * np.cos(X))
    finally:
        gc.enable()


def test_a_generator_expression_that_only_passes_its_items_on():
    np.testing.assert_array_equal(s2s.grad(lambda x: sum(v for v in x))(np.ones(2)), [1, 1])
