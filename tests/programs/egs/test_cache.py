"""The local cache of archives, forced on for a local folder."""

import os

import pytest


class Cache:
    def __init__(self, herd, data):
        self.herd, self.folder = herd, herd.cwd / "cache"
        herd.env.update(HERD_CACHE="always", HERD_CACHE_DIR=str(self.folder))
        self.egs = (data / "egs/frame.egs").read_bytes()
        for name in "abc":
            (herd.cwd / name).write_bytes(self.egs)

    def read(self, name, before=""):
        """Copies an archive, checks the result and returns the log."""
        return self.herd(f"({before} nnet3-copy-egs ark:{name} ark:-) | cmp - {name}").stderr

    def copies(self):
        """By the name of the archive."""
        links = self.folder.glob("*.from")
        return {os.path.basename(os.readlink(link)): link.with_suffix("") for link in links}

    def limit(self, archives):
        self.herd.env["HERD_CACHE_GB"] = str(archives * len(self.egs) / 1e9)


@pytest.fixture
def cache(herd, data):
    return Cache(herd, data)


def test_the_second_reading_uses_the_copy(cache):
    assert "has 0% of it" in cache.read("a")
    cache.copies()["a"].write_bytes(cache.egs.replace(b"a-0 ", b"z-0 "))
    assert cache.herd("nnet3-copy-egs ark:./a ark,t:-").stdout.startswith("z-0 ")


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_local_archives_are_left_alone(cache, mode):
    cache.read("a", f"HERD_CACHE={mode}")
    assert not cache.folder.exists()


def test_a_changed_archive_replaces_its_copy(cache):
    cache.read("a")
    changed = cache.egs.replace(b"a-0 ", b"z-0 ")
    (cache.herd.cwd / "a").write_bytes(changed)
    assert "has 0% of it" in cache.read("a")
    assert [file.read_bytes() for file in cache.folder.iterdir()] == [changed, changed]


def test_a_full_cache_keeps_what_it_has(cache):
    cache.limit(2.5)
    hits = ["has 100% of it" in cache.read(name) for name in "abcabc"]
    assert hits == [False, False, False, True, True, False]


def test_copies_of_deleted_and_long_unused_archives_make_room(cache):
    cache.limit(1.5)
    cache.read("a")
    (cache.herd.cwd / "a").unlink()
    cache.read("b")
    assert list(cache.copies()) == ["b"]
    os.utime(cache.copies()["b"], (0, 0))
    cache.read("c")
    assert list(cache.copies()) == ["c"]


def test_a_partial_copy_is_completed(cache):
    cache.read("a")
    os.truncate(cache.copies()["a"], len(cache.egs) // 2)
    assert "has 50% of it" in cache.read("a")
    assert cache.copies()["a"].read_bytes() == cache.egs


def test_a_full_or_unusable_disk_only_costs_speed(cache):
    assert "Not caching" in cache.read("a", "ulimit -f 1;")
    assert "Not caching" in cache.read("a", "HERD_CACHE_DIR=b")
    assert "has 0% of it" in cache.read("a")


def test_processes_share_one_copy(cache):
    large = cache.egs * 1500
    (cache.herd.cwd / "a").write_bytes(large)
    cache.herd(
        "for i in 1 2 3 4; do nnet3-copy-egs ark:a ark:- | cmp - a & p[i]=$!; done; "
        "for i in ${p[*]}; do wait $i; done"
    )
    assert len(list(cache.folder.iterdir())) == 2
    assert cache.copies()["a"].read_bytes() == large
