rule write_report:
    """Turn an experiment's stored units into its tables and figures."""
    input:
        listings=checked(lambda w: PLAN.listings(w.experiment)),
        data=checked(lambda w: PLAN.data(w.experiment)),
    output:
        folder=reported(RESULTS / "reports/{experiment}.{key}", "{experiment}", "experiment.rst"),
    log:
        LOGS / "report/{experiment}.{key}.log",
    benchmark:
        BENCHMARKS / "report/{experiment}.{key}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=3000),
    params:
        config=CONFIG,
        given=list(config),
        caption=lambda w: caption_of(w.experiment),
    script:
        "../../scripts/write_report.py"


rule publish_outputs:
    """Put a target's reports in the output folder, with the comparison, the page and the PDF.

    That folder's files are not this rule's outputs, since Snakemake would delete them first.
    """
    input:
        reports=checked(lambda w: [PLAN.report(name) for name in PLAN.names(w.target)]),
    output:
        receipt=reported(RESULTS / "published/{target}.{key}", "comparison", "comparison.rst"),
    log:
        LOGS / "publish/{target}.{key}.log",
    benchmark:
        BENCHMARKS / "publish/{target}.{key}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    params:
        config=CONFIG,
        names=lambda w: PLAN.names(w.target),
        with_page=lambda w: w.target == EVERYTHING,
    script:
        "../../scripts/publish_outputs.py"


for experiment in [*CONFIG.experiments, *CONFIG.skipped]:

    rule:
        name:
            experiment
        input:
            target_files(experiment),
