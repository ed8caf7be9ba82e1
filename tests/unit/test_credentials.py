from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.credentials import CREDENTIALS, workspace_credentials


def test_each_workspace_gets_one_secret_that_only_its_owner_can_read(tmp_path):
    with ThreadPoolExecutor() as pool:
        (made,) = set(pool.map(workspace_credentials, [tmp_path] * 8))
    assert (tmp_path / CREDENTIALS).read_text().strip() == made.pair
    assert (tmp_path / CREDENTIALS).stat().st_mode & 0o777 == 0o600
    assert made.password not in repr(made)
    assert workspace_credentials(tmp_path / "other").password != made.password


def test_a_users_own_secret_is_taken_as_an_editor_saves_it_and_made_private(tmp_path):
    (path := tmp_path / CREDENTIALS).parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbfme:a:b c\r\n")
    chosen = workspace_credentials(tmp_path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert chosen.accepts_header(f"basic {b64encode(b'me:a:b c').decode()}")
    for wrong in ("", "Basic ", "Basic é", f"Basic {b64encode(b'me:a').decode()}"):
        assert not chosen.accepts_header(wrong)


@pytest.mark.parametrize("text", ["", "me:", "secret", "a:b\nc:d"])
def test_a_file_without_one_password_is_refused(tmp_path, text):
    (path := tmp_path / CREDENTIALS).parent.mkdir()
    path.write_text(text)
    with pytest.raises(ReelseekError, match="USER:PASSWORD"):
        workspace_credentials(tmp_path)
