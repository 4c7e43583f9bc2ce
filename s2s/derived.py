"""The derivatives of any importable module: `from s2s.derived.my.model import grad_loss`."""

from s2s.tools.hook.finder import install

__path__: list[str] = []  # a package, whose members only the finder knows

install(__name__)
del install
