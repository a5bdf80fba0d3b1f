"""Slurm's commands for a made-up site, chosen by the name that this file is called by.

A job runs nothing: it leaves empty listings as its outputs, and ends in the site's next state.
"""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(os.environ["PRETEND_SLURM"])
SITE = json.loads((FOLDER / "site.json").read_text())
WORDS = sys.argv[1:]


def jobs():
    return [json.loads(path.read_text()) for path in sorted(FOLDER.glob("job-*.json"))]


def option(words, name):
    return words[words.index(name) + 1] if name in words else None


def sbatch():
    if SITE.get("rejects_gpus") and any(word.startswith("--gpus") for word in WORDS):
        sys.exit("sbatch: error: use --gres")
    number, cluster = len(jobs()) + 1, option(WORDS, "--clusters")
    state = [*SITE.get("states", []), *["COMPLETED"] * number][number - 1]
    for output in map(Path, SITE["outputs"] if state == "COMPLETED" else []):
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text("{}")
    words = [word for word in WORDS if not word.startswith("--wrap")]
    job = {"number": number, "state": state, "cluster": cluster, "words": words}
    (FOLDER / f"job-{number}.json").write_text(json.dumps(job))
    print(f"{number};{cluster}" if cluster else number)


def listed():
    return [job for job in jobs() if not job["cluster"] or option(WORDS, "--clusters") == "all"]


def sacct():
    if not SITE.get("accounting", True):
        sys.exit("Slurm accounting storage is disabled")
    for job in listed() if "--format=JobIdRaw,State" in WORDS else []:
        print(f"{job['number']}|{job['state']}")


def squeue():
    for job in listed() if "--states=all" in WORDS else []:
        print(f"{job['number']}|{job['state']}")
    if "--format=%i" in WORDS:
        print("CLUSTER: first", *SITE.get("requeued", []), sep="\n")


def others():
    answers = {"scontrol": "MinJobAge = 300 sec", "sinfo": "PARTITION\nmain*"}
    print(answers.get(command, ""))


command = Path(sys.argv[0]).name
{"sbatch": sbatch, "sacct": sacct, "squeue": squeue}.get(command, others)()
