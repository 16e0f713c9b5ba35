from concurrent.futures import ThreadPoolExecutor

import pytest

from nightowl_base.locks import holding


def test_a_lock_file_admits_its_holder_again_and_others_once_it_is_free(tmp_path):
    path = tmp_path / "new" / "index.lock"

    def enter():
        with holding(path, timeout=0):
            return True

    with ThreadPoolExecutor(1) as other:
        with holding(path):
            assert enter()
            with pytest.raises(TimeoutError, match=r"index\.lock"):
                other.submit(enter).result()
        assert other.submit(enter).result()
