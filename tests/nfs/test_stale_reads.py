"""What one PC writes, another must see. Each case first lets the reader cache the old state."""

import pytest


@pytest.fixture(scope="module", autouse=True)
def lasting_caches(guests):
    """No cache expires by itself, however slow the machine is. The new mounts also have new
    sessions: after a cut, the server can take two minutes to recall a delegation on an old one."""
    guests.control("remount", f"vers={guests.version},actimeo=3600")
    yield
    guests.control("remount", f"vers={guests.version}")


@pytest.mark.quick
def test_a_job_sees_what_its_caller_has_just_written(nfs):
    # The runner descends only into folders that changed lately, which data/ or exp/ has not.
    nfs(
        "pc1",
        """mkdir -p a far/{b,c,d,e,store}
        for f in a/moved far/{c,d}/file; do echo old >$f; done
        ln -s ../far/store/x a/link
        for n in b c d; do echo u far/$n/file:0 >a/$n.scp; done
        touch -d '1 hour ago' far
        herd run --pc pc2 warm.log true""",
    )
    nfs("pc2", "! cat a/{new,moved,link} far/{b,c,d,e}/file &>/dev/null")
    output = nfs(
        "pc1",
        """mv a/moved a/moved.old; mv far/c/file far/c/old
        for f in a/{new,moved,link} far/{b,c,e}/file far/d/draft; do echo new >$f; done
        mv far/d/{draft,file}
        echo 'for f; do [[ $f != *.scp ]] || { read -r _ f <$f; f=${f%:*}; }; echo $(<$f); done
          [ -e far/e/file ] || echo absent' >job.sh
        herd run --pc pc2 job.log bash job.sh a/{new,moved,link} a/{b,c,d}.scp
        grep -v '^#' job.log""",
    )
    # Nothing names the last file, which shows that the caches are real.
    assert output.split() == ["new"] * 6 + ["absent"]


@pytest.mark.quick
def test_a_caller_sees_what_its_job_has_written(nfs):
    output = nfs(
        "pc1",
        """mkdir -p a log far/{f,g,store}; : >a/grown; : >far/f/grown
        ln -s ../far/store/y a/link
        touch -d '1 hour ago' far
        echo 'for f in a/{named,unnamed,grown,link} far/f/grown far/g/ark; do echo new >$f; done
          echo u far/g/ark:0 >$1; echo $2' >job.sh
        for f in a/{named,unnamed,grown,link} far/f/grown far/g/ark log/x.log; do
          [ ! -s $f ]
        done
        herd run --pc pc2 log/x.log bash job.sh a/out.scp hello a/named a/link far/f
        [ -s a/grown ]; [ -s far/f/grown ]
        cat a/{named,unnamed,link} far/g/ark; grep -v '^#' log/x.log
        herd run --pc pc2 log/x.log echo again; grep -v '^#' log/x.log
        rm -r a log; mkdir a; echo remade >a/named
        herd run --pc pc2 log/x.log cat a/named; grep -v '^#' log/x.log""",
    )
    assert output.split() == ["new"] * 4 + ["hello", "again", "remade"]


@pytest.mark.parametrize("holder", [None, pytest.param("pc1", marks=pytest.mark.quick), "pc2"])
def test_a_replaced_output_is_new_to_a_pc_that_read_the_old_one(nfs, holder):
    """No runner is involved, as under another $cmd or by hand."""
    nfs("pc1", "nnet3-subset-egs --n=1 ark:/share/egs/egs.1.ark ark:x.ark")
    old = nfs("pc2", "md5sum <x.ark")
    if holder:
        nfs.start(holder, "exec <x.ark; echo open; exec sleep 60").reach("open")
    new = nfs("pc1", "nnet3-subset-egs --n=3 ark:/share/egs/egs.1.ark ark:x.ark; md5sum <x.ark")
    assert nfs("pc2", "md5sum <x.ark") == new != old
    assert nfs("nas", "find . -name '.herd-*'") == ""


def test_herd_reads_the_new_file_after_another_program_has_replaced_it(nfs):
    nfs("pc1", "cp /share/egs/egs.1.ark x.ark")
    nfs("pc2", "cat x.ark >/dev/null")
    new = nfs("pc1", "mv x.ark old.ark; cp /share/egs/egs.2.ark x.ark; md5sum <x.ark")
    assert nfs("pc2", "HERD_CACHE=off nnet3-copy-egs ark:x.ark ark:- | md5sum") == new


def test_a_job_costs_the_same_beside_ten_thousand_logs(nfs):
    nfs("nas", "mkdir -p {few,many}/log; cd many/log; seq -f train.%g.1.log 10000 | xargs touch")
    cost = {}
    for folder in ("few", "many"):
        nfs("pc1", f"herd run --pc pc2 {folder}/log/warm.log true")
        before = nfs.traffic("nas")
        nfs("pc1", f"for i in 1 2 3 4 5; do herd run --pc pc2 {folder}/log/$i.log true; done")
        cost[folder] = (nfs.traffic("nas") - before) // 5
    nfs("nas", "rm -r many")
    print("bytes for each job:", cost)
    assert cost["many"] < 1.5 * cost["few"]


def test_missing_files_of_an_scp_are_not_waited_for(nfs):
    """A wait of 6 s for each would take longer than any command may."""
    errors = nfs(
        "pc1",
        """for i in {1..200}; do echo u$i gone.ark:$i; echo v$i gone.$i.ark:0; done >gone.scp
        nnet3-copy-egs scp,p:gone.scp ark:/dev/null 2>&1 || true""",
    )
    assert errors.count("No such file") == 400


def test_the_doctor_names_differing_user_ids(nfs):
    bob = "bob:*:1501:1501::/var/tmp:/bin/bash"
    nfs.control(
        "root", "pc2", "sh", "-c", f"grep -q ^bob /etc/passwd || echo '{bob}' >>/etc/passwd"
    )
    output = nfs("pc1", "printf 'pc1\\nbob@pc2\\n' >.queue/machines; ! herd doctor --use-gpu=no")
    assert "your user id is 1501 there and 1500 on the calling PC" in output
    assert "usermod" in output and "unshared" not in output
