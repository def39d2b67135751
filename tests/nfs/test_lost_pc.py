"""A job's PC is unplugged, the job runs again on another, and the first PC comes back."""

import pytest
from guests import until

# On pc2 it leaves bytes in the page cache, and after the cut it opens one more file. Perl does the
# writing because a shell's redirections close the file, which flushes it.
JOB = r"""
use Sys::Hostname;
my ($kind, $path) = @ARGV;
my $first = hostname() eq "pc2" && !-e "/var/tmp/$ENV{TEST}.$path";
my $attempt = $first ? "first" : "again";
sub mark { open my $file, ">", "/var/tmp/$ENV{TEST}.$_[0]" }
sub await { select undef, undef, undef, 0.1 until -e "/var/tmp/$ENV{TEST}.$_[0]" }
if ($kind eq "late-open" && $first) { mark $path; await "cut" }
open my $out, ">", $path or die;
open my $unnamed, ">", "side.$path" or die if $kind eq "dirty-pages";
sub put { for my $file ($out, $unnamed // ()) { syswrite $file, "$attempt\n" x 1000 } }
put;
if ($first) { mark $path; sleep 600 }
if ($ENV{PAUSE} && hostname() eq "pc1") { mark "half"; await "go on" }
put;
"""
WHOLE = ["2000", "again"]


def start_on_pc2(nfs, jobs, variables=""):
    """Starts a call for each job while pc1 is full. pc2 is unplugged once all are running there."""
    nfs("pc1", "cat >job.pl; printf 'pc1 cores=4\\npc2 cores=4\\n' >.queue/machines", JOB.encode())
    mark = f"/var/tmp/{nfs.here}"
    block = f"touch {mark}.full; until [ -e {mark}.free ]; do sleep 0.5; done"
    script = f"export TEST={nfs.here} {variables}\n"
    script += f'herd run --pc pc1 --num-threads 4 full.log eval "{block}" &\n'
    script += f"herd run --pc pc2 warm.log true; until [ -e {mark}.full ]; do sleep 0.3; done\n"
    script += "".join(f"herd run {name}.log {job} & p+=($!)\n" for name, job in jobs.items())
    calls = nfs.start("pc1", script + "for i in ${p[*]}; do wait $i; done")
    started = " && ".join(f"[ -e {mark}.{name} ]" for name in jobs)
    waiting = nfs.start("pc2", f"until {started}; do sleep 0.3; done")
    until(lambda: waiting.process.poll() is not None or calls.process.poll() is not None)
    assert calls.process.poll() is None, calls.output
    # No login can reach pc2 after the cut, so it notices the cut by itself.
    gone = "! timeout 2 bash -c ': </dev/tcp/nas/22'"
    nfs("pc2", f"cd /; (until {gone}; do sleep 0.3; done; touch {mark}.cut) &>/dev/null &")
    nfs.unplug("pc2")
    nfs("pc1", f"touch {mark}.free")
    return calls


def bring_back(nfs):
    """Returns once pc2 has delivered all that it had queued."""
    nfs.plug("pc2")
    nfs("pc2", "touch back; sync; sleep 1; touch back")


def lines(nfs, path):
    return nfs("nas", f"uniq -c {path}").split()


@pytest.mark.quick
def test_late_writes_and_a_late_open_miss_the_outputs_and_what_is_at_risk_is_named(nfs):
    nfs("pc1", "echo of an earlier run >old")
    atomic = "nnet3-copy-egs ark:/share/egs/egs.1.ark ark:egs"
    calls = start_on_pc2(
        nfs,
        {
            "dirty": "perl job.pl dirty-pages dirty",
            "new": "perl job.pl late-open new",
            "old": "perl job.pl late-open old",
            "own": f"perl job.pl late-open own '&&' {atomic}",
        },
    )
    warnings = calls.finish()
    assert lines(nfs, "side.dirty") == WHOLE
    bring_back(nfs)
    assert [lines(nfs, name) for name in ("dirty", "new", "old")] == [WHOLE] * 3
    nfs("nas", "[ ! -L egs ]; cmp egs /share/egs/egs.1.ark")
    assert "once more" not in warnings
    warning = next(line for line in warnings.splitlines() if "dirty.log: pc2 may" in line)
    protected, at_risk = warning.split("AT RISK")
    assert "Protected: dirty," in protected and f"/share/{nfs.here}/side.dirty," in at_risk
    # The warning is true, which also shows that the late writes have arrived.
    assert lines(nfs, "side.dirty") == ["1000", "first", "1000", "again"]


@pytest.mark.parametrize("kind", ["dirty-pages", "late-open"])
def test_a_pc_that_returns_in_the_middle_of_the_rerun_spoils_nothing(nfs, kind):
    calls = start_on_pc2(nfs, {"out": f"perl job.pl {kind} out"}, "PAUSE=1")
    nfs.wait_for("pc1", f"[ -e /var/tmp/{nfs.here}.half ]")
    nfs("pc1", "sync")
    bring_back(nfs)
    nfs("pc1", f"touch '/var/tmp/{nfs.here}.go on'")
    warnings = calls.finish()
    assert lines(nfs, "out") == WHOLE
    assert ("running it once more" in warnings) == (kind == "late-open")


def test_a_job_that_is_not_rerun_fails_with_a_warning_about_its_outputs(nfs):
    call = nfs.start("pc1", "herd run --rerun false --pc pc2 x.log touch started ';' sleep 600")
    nfs.wait_for("nas", "[ -e started ]")
    nfs.unplug("pc2")
    assert "the PC was lost; it may still write to the job's outputs" in call.finish(1)
