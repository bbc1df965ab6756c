from redrive.core.jobs.records import Job
from tests.cli.test_jobs import act, denied
from tests.support.messages import QUEUE


def test_pause_resume_and_mute_are_listed_with_the_jobs_by_whom_and_why(account):
    account.triage(denied())
    incident = account.letters()[0].incident
    commands = [("pause", QUEUE), ("resume",), ("mute", incident, "--for", "2h"), ("mute", incident, "--off")]
    for number, command in enumerate(commands):
        assert account.redrive(*command, "--reason", f"reason {number}", "--yes").exit_code == 0
        account.clock.shift(5)
    before_the_sweep = account.records("list", "--jobs")
    job = act(account, "discard", "--all", "--reason", "reason 4")

    listed = account.records("list", "--jobs")
    assert listed[1:] == before_the_sweep
    verbs = ["pause", "resume", "mute", "unmute", "discard"]
    assert [(each["verb"], each["reason"], each["caller"]) for each in reversed(listed)] == [
        (verb, f"reason {number}", job["caller"]) for number, verb in enumerate(verbs)
    ]
    assert listed[-1].keys() >= listed[0].keys()
    assert f"{incident} until " in account.redrive("list", "--jobs").stdout
    assert "reason 0" in account.redrive("show", listed[-1]["id"]).stdout


def test_a_job_that_is_written_again_is_shown_as_it_was(account):
    account.triage(denied())
    shown = act(account, "discard", "--all", "--reason", "the real reason")
    (job,) = account.ledger.read(Job)
    job.caller, job.reason = "someone else", "another reason"
    assert account.ledger.write(job)
    assert account.records("show", job.id) == [shown]
    assert account.records("list", "--jobs")[0].items() >= shown.items()
