import importlib
import importlib.util
import inspect
import pickle
import pydoc
import sys

import numba
import numpy as np
import pytest

import s2s

MODEL = '''
    @njit
    def loss(x, rate=2.0):
        """Quotes: \\""" and </script>"""
        return rate * np.sum(x * x)

    @njit
    def scale(x, a):
        for i in range(x.size):
            x[i] *= a * x[i]

    def plain(p):
        return p["a"] ** 3
'''
X = np.array([1.0, 2.0])


@pytest.fixture
def derived(save, tmp_path, monkeypatch, interpreted):
    save("my/__init__.py", "")
    save("my/model.py", MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("s2s.derived.my.model")
    for name in ("my", "my.model", "s2s.derived.my", "s2s.derived.my.model"):
        sys.modules.pop(name, None)


def test_each_derivative(derived):
    from s2s.derived.my.model import grad_loss, grad_plain, jvp_loss, value_and_grad_loss, vjp_loss

    assert grad_loss(X).tolist() == [4.0, 8.0] and grad_plain({"a": 2.0}) == {"a": 12.0}
    assert value_and_grad_loss(X, rate=1.0)[0] == 5.0
    assert vjp_loss(X, 3.0)[1](2.0)[1] == 10.0
    assert jvp_loss((X,), (np.ones(2),)) == (10.0, 12.0)


def test_sweeps(derived):
    x, d_x = X.copy(), np.ones(2)
    saved = derived.scale_forward(x, 3.0)
    assert (derived.scale_reverse(d_x, saved), x.tolist(), d_x.tolist()) == (5.0, [3.0, 12.0], [6.0, 12.0])
    value, saved = derived.loss_forward(X, 2.0)
    assert (value, derived.loss_reverse(d_x, 1.0, saved), d_x.tolist()) == (10.0, 5.0, [10.0, 20.0])
    for wrong in ((d_x, saved), (np.ones(3), 1.0, saved), (X, 1.0, saved), (d_x, 1.0, None)):
        with pytest.raises(s2s.Error):
            derived.loss_reverse(*wrong)


def test_it_can_be_differentiated_again(derived):
    assert s2s.grad(lambda x: derived.grad_loss(x) @ x)(X).tolist() == [8.0, 16.0]


@pytest.mark.slow
def test_compiled_code_can_call_it(derived, compiled):
    grad_loss = derived.grad_loss

    @numba.njit
    def power(x):
        return grad_loss(x, 2.0)[1] * x[1]

    assert power(X) == 16.0 and s2s.grad(power)(X).tolist() == [0.0, 16.0]


def test_introspection(derived):
    assert {"grad_loss", "scale_reverse", "grad_plain"} <= set(dir(derived)) and "grad_njit" not in dir(derived)
    assert inspect.getsource(derived.grad_loss) in inspect.getsource(derived)
    assert inspect.getsource(derived.grad_loss).startswith("def grad_loss(")
    page = pydoc.render_doc(derived, renderer=pydoc.plaintext)
    assert "grad_loss(x, rate=2.0)" in page and '""" and </script>' in page
    assert pickle.loads(pickle.dumps(derived.grad_loss)) is derived.grad_loss
    assert not hasattr(derived, "grad_nothing")


def test_reload(derived, save):
    old = derived.grad_loss
    save("my/model.py", MODEL.replace("x * x", "x * x * x").replace("plain", "renamed"))
    del importlib.reload(sys.modules["my.model"]).plain
    assert old(X).tolist() == [6.0, 24.0]
    importlib.reload(derived)
    assert "grad_renamed" in dir(derived) and not hasattr(derived, "grad_plain")


def test_wrong_names(derived):
    with pytest.raises(ImportError, match="Did you mean 'grad_loss'"):
        from s2s.derived.my.model import grad_los  # noqa: F401
    with pytest.raises(ImportError, match="Did you mean 'grad_loss'"):
        from s2s.derived.my.model import loss  # noqa: F401
    with pytest.raises(AttributeError, match="'scale_reverse'"):
        derived.scale_revers  # noqa: B018
    with pytest.raises(ModuleNotFoundError, match="Did you mean 'model'"):
        importlib.import_module("s2s.derived.my.modle")
    assert importlib.util.find_spec("s2s.derived.qqqqzzzz") is None


def test_other_imports_are_as_they_were(derived):
    assert not any("grad" in name for name in vars(sys.modules["my.model"]))
    assert sum(type(finder).__module__.startswith("s2s") for finder in sys.meta_path) == 1
    assert sys.meta_path[-1].find_spec("my.model", None) is None


def test_an_error_in_the_module_surfaces(derived, save):
    save("my/broken.py", "import qqqqzzzz")
    importlib.invalidate_caches()
    with pytest.raises(ModuleNotFoundError, match="qqqqzzzz"):
        from s2s.derived.my.broken import grad_f  # noqa: F401


def test_a_library_function_is_made_on_demand(derived):
    from s2s.derived.math import grad_sin

    assert grad_sin(0.0) == 1.0


@pytest.mark.slow
def test_spawn(derived, save, python):
    save(
        "run.py",
        """
        import multiprocessing
        from s2s.derived.my.model import grad_loss
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(grad_loss, [np.ones(2)]))
    """,
    )
    assert python("run.py") == "[array([4., 4.])]\n"
