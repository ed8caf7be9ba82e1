import errno

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.locks import try_lock


def test_storage_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(ReelseekError) as raised:
        try_lock(tmp_path / "lock", tmp_path, ReelseekError("Busy."))
    assert f"Cannot write to {tmp_path / 'lock'}: No locks available" in str(raised.value)
