"""Scanning several files, each on its own: one after another, or on a Ray cluster."""

import argparse
import io
import sys
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from monitor.cli.plan import Plan, make_plan
from monitor.cli.scan import scan
from monitor.cli.text import plain
from monitor.cluster.attach import attach, spread
from monitor.errors import InputError

RESULTS = ("scores", "alerts", "report")


@dataclass(frozen=True, slots=True)
class Job:
    folder: Path
    plan: Plan
    args: argparse.Namespace


def scan_all(args: argparse.Namespace) -> int:
    """Return the exit status. A bad file does not stop the others."""
    jobs = _jobs(args)
    if args.ray is not None:
        attach(args.ray)
    status = 0
    for findings, failure in map(_run, jobs) if args.ray is None else spread(_run, jobs):
        print(findings, end="", flush=True)
        if failure:
            print(f"omega-monitor: {plain(failure)}", file=sys.stderr)
            status = 2
    return status


def _jobs(args: argparse.Namespace) -> list[Job]:
    if not args.files:
        raise InputError("--ray scans files: give one FILE or more")
    jobs, taken = [], {Path(file).resolve() for file in args.files}
    for file in args.files:
        own = argparse.Namespace(**vars(args) | {"file": file, "files": None})
        for flag in RESULTS:
            if len(args.files) > 1 and (path := getattr(args, flag)):
                path = path.parent / f"{path.stem}-{Path(file).stem}{path.suffix}"
                if path.resolve() in taken:
                    raise InputError(f"cannot write {path} for {file}: another FILE uses that name")
                taken.add(path.resolve())
                setattr(own, flag, path)
        plan = make_plan(own)
        if "-" in (file, plan.settings.reference.file):
            raise InputError("standard input cannot be read with several files, or with --ray")
        jobs.append(Job(Path.cwd(), plan, own))
    return jobs


def _run(job: Job) -> tuple[str, str]:
    """Return what the scan printed, and why it failed."""
    if not job.folder.is_dir():
        return "", f"{job.plan.file}: a node of the cluster has no folder {job.folder}"
    try:
        with chdir(job.folder), redirect_stdout(io.StringIO()) as findings:
            scan(job.plan, job.args)
    except (InputError, OSError) as error:
        return "", str(error)
    return findings.getvalue(), ""
