include: "calibration_common.smk"


rule measure_candidate:
    """Try one network on one table's calibration cells, at every stopping loss."""
    input:
        data=lambda w: prepared(probe_of(w).data.datasets()),
        finalist=finalist_of,
        code=code_of("measure_candidate.py"),
    output:
        cells=CANDIDATE_CELLS,
    log:
        LOGS / "candidates/{study}-{part}-{network}-{seed}.log",
    benchmark:
        BENCHMARKS / "candidates/{study}-{part}-{network}-{seed}.tsv"
    wildcard_constraints:
        study=CALIBRATIONS,
        part=one_of(PARTS),
        seed=r"\d+",
    conda:
        ENVIRONMENT
    threads: CONFIG.run.threads
    resources:
        **needs(mem_mb=2000 + HOST_WORKING_MB, minutes=30 if GPUS_PER_JOB else 600, gpu=True),
    params:
        probe=lambda w: probe_of(w).model_dump(mode="json"),
        network=lambda w: CONFIG.experiments[w.study].networks().get(w.network),
        stop_losses=lambda w: CONFIG.experiments[w.study].stop_loss,
        compute=lambda w: CONFIG.compute | {"seed": int(w.seed)},
    script:
        "../../scripts/measure_candidate.py"


rule choose_finalist:
    """Name one of the networks that did best on the first seed."""
    input:
        cells=first_seed,
        published=PUBLISHED,
        code=code_of("choose_finalist.py"),
    output:
        network=FINALIST,
    log:
        LOGS / "candidates/{study}-finalist{place}.log",
    benchmark:
        BENCHMARKS / "candidates/{study}-finalist{place}.tsv"
    wildcard_constraints:
        study=CALIBRATIONS,
        place=r"\d+",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        "../../scripts/choose_finalist.py"


rule report_calibration:
    """Rank the candidates, and put the best beside the paper."""
    input:
        cells=all_seeds,
        published=PUBLISHED,
        code=code_of("report_calibration.py"),
    output:
        reported([OUTPUTS / f"{{study}}{t}.csv" for t in CALIBRATION_TABLES], "{study}"),
        record=OUTPUTS / "{study}.json",
    log:
        LOGS / "report/{study}.log",
    benchmark:
        BENCHMARKS / "report/{study}.tsv"
    wildcard_constraints:
        study=CALIBRATIONS,
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    params:
        study=lambda w: settings_of(w.study),
        caption=lambda w: caption_of(w.study),
    script:
        "../../scripts/report_calibration.py"
