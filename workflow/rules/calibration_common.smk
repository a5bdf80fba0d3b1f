# The functions behind the rules of the calibration.

from ntkvar.config.calibration import PARTS, TABLES as CALIBRATION_TABLES

CALIBRATIONS = one_of(CONFIG.of_kind("calibration"))
CANDIDATE_CELLS = str(RESULTS / "candidates/{study}/{part}-{network}-{seed}.json")
FINALIST = str(RESULTS / "candidates/{study}/finalist{place}.json")


def probe_of(wildcards):
    """Return the calibration cells that a job measures."""
    return CONFIG.experiments[wildcards.study].probe(wildcards.part)


def finalist_of(wildcards):
    """Return the file that says which network a job of a further seed is to measure."""
    _, is_finalist, place = wildcards.network.partition("finalist")
    return [FINALIST.format(study=wildcards.study, place=place)] if is_finalist else []


def first_seed(wildcards):
    """Return the cells of every network, at the run's own seed."""
    networks = CONFIG.experiments[wildcards.study].networks()
    return expand(
        CANDIDATE_CELLS, study=wildcards.study, part=PARTS, network=networks, seed=CONFIG.run.seed
    )


def all_seeds(wildcards):
    """Return those, and the cells of the finalists at further seeds."""
    study = CONFIG.experiments[wildcards.study]
    return first_seed(wildcards) + [
        CANDIDATE_CELLS.format(
            study=wildcards.study,
            part=part,
            network=f"finalist{place + 1}",
            seed=CONFIG.run.seed + more,
        )
        for part in PARTS
        for place in range(min(study.finalists, len(study.networks())))
        for more in range(1, study.probe(part).seeds)
    ]
