"""Which files count as the user's."""

import os

from s2s.host import origin


def test_an_installed_s2s_is_not_the_users_code(monkeypatch):
    """Else every refusal would point at a line of ours."""
    home = os.path.join("", "env", "site-packages", "")
    monkeypatch.setattr(origin, "_OURS", os.path.join(home, "s2s", ""))
    package_of = origin.package_of.__wrapped__
    assert package_of(os.path.join(home, "s2s", "api", "arguments.py")) == ""
    assert package_of(os.path.join(home, "s2s_models", "waves.py")) == "s2s_models"
