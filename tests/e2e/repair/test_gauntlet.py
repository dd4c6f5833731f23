"""Every satisfiable case of the gauntlet runs, and every other is refused with the right hint."""

from tests.harness.admission.gauntlet import needs_gauntlet, run_gauntlet


@needs_gauntlet
def test_the_gauntlet(make_cluster, tmp_path):
    done = run_gauntlet(make_cluster(), tmp_path)
    assert (done.returncode, done.stdout) == (0, "runs 41/41, refused 11/11\n"), done.stdout + done.stderr
