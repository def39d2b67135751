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
    (cache.herd.cwd / "a").write_bytes(cache.egs * 200)
    assert "has 0% of it" in cache.read("a")
    written = cache.copies()["a"].with_suffix(".sums").stat().st_mtime_ns
    assert "has 100% of it" in cache.read("a")
    # Whatever is read from the archive is written to the cache, with its checksum.
    assert cache.copies()["a"].with_suffix(".sums").stat().st_mtime_ns == written


DAMAGE = {
    "one bit": lambda good: good[:70001] + bytes([good[70001] ^ 1]) + good[70002:],
    "the last byte": lambda good: good[:-1] + b"x",
    "a tail of zeros": lambda good: good[:65536].ljust(len(good), b"\0"),
    "blocks that changed places": lambda good: good[4096:8192] + good[:4096] + good[8192:],
    "cut and damaged": lambda good: b"z" + good[1:5000],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_copy_gives_the_archives_bytes_and_is_repaired(cache, damage):
    good = cache.egs * 200
    (cache.herd.cwd / "a").write_bytes(good)
    cache.read("a")
    cache.copies()["a"].write_bytes(DAMAGE[damage](good))
    assert cache.read("a").count("is being repaired") == 1
    assert cache.copies()["a"].read_bytes() == good
    assert "repaired" not in cache.read("a")


def test_a_shuffle_on_several_threads_checks_the_copy_too(cache):
    good = cache.egs * 3000
    (cache.herd.cwd / "a").write_bytes(good)
    cache.read("a")
    cache.copies()["a"].write_bytes(good[:100000] + good[100000:].replace(b"a-0 ", b"z-0 "))
    shuffle = "nnet3-shuffle-egs ark:a ark:- | md5sum"
    assert cache.herd(shuffle).stdout == cache.herd("HERD_CACHE=off " + shuffle).stdout


@pytest.mark.parametrize("damaged", [False, True])
def test_a_copy_from_before_checksums_is_checked_and_kept(cache, damaged):
    cache.read("a")
    copy = cache.copies()["a"]
    inode = copy.stat().st_ino
    copy.with_suffix(".sums").unlink()
    copy.write_bytes(cache.egs.replace(b"a-0 ", b"z-0 ") if damaged else cache.egs)
    log = cache.read("a")
    assert "has 100% of it" in log and ("repaired" in log) == damaged
    assert copy.stat().st_ino == inode and copy.with_suffix(".sums").stat().st_size > 0


def test_an_archive_rewritten_with_its_old_size_and_time_is_noticed(cache):
    archive = cache.herd.cwd / "a"
    cache.read("a")
    before = archive.stat()
    archive.write_bytes(cache.egs.replace(b"a-0 ", b"z-0 "))
    os.utime(archive, ns=(before.st_atime_ns, before.st_mtime_ns))
    cache.read("a")


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_local_archives_are_left_alone(cache, mode):
    cache.read("a", f"HERD_CACHE={mode}")
    assert not cache.folder.exists()


def test_a_changed_archive_replaces_its_copy(cache):
    cache.read("a")
    changed = cache.egs.replace(b"a-0 ", b"z-0 ")
    (cache.herd.cwd / "a").write_bytes(changed)
    assert "has 0% of it" in cache.read("a")
    assert cache.copies()["a"].read_bytes() == changed
    assert len(list(cache.folder.iterdir())) == 3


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
    assert len(list(cache.folder.iterdir())) == 3
    assert cache.copies()["a"].read_bytes() == large
