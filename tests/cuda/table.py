"""All the cases."""

from tests.cuda import conformance, features  # noqa: F401 (they fill the table)
from tests.cuda.cases import CASES

__all__ = ["CASES"]
