include: "ensembles_common.smk"


rule train_members:
    """Train a group of a table's members. Those finished before are read from the store."""
    input:
        data=member_data,
        models=member_models,
        code=code_of("train_members.py"),
    output:
        predictions=RESULTS / "predictions/{table}-{job}.npz",
    log:
        LOGS / "train/{table}-{job}.log",
    benchmark:
        BENCHMARKS / "train/{table}-{job}.tsv"
    wildcard_constraints:
        table=ENSEMBLE_TABLES,
        job=r"\d+",
    conda:
        ENVIRONMENT
    threads: CONFIG.run.threads
    resources:
        **needs(
            mem_mb=lambda w: training_megabytes(members_of(w), CONFIG.datasets, HOST_WORKING_MB),
            minutes=lambda w: training_minutes(members_of(w), CONFIG.datasets, bool(GPUS_PER_JOB)),
            gpu=True,
        ),
    params:
        members=lambda w: [member.model_dump(mode="json") for member in members_of(w)],
        compute=CONFIG.compute,
        checkpoint_minutes=untracked(CONFIG.run.checkpoint_minutes),
    script:
        "../../scripts/train_members.py"


rule tabulate_ensembles:
    """Turn members' predictions into a table, its scores, its figures and its claims."""
    input:
        predictions=lambda w: expand(
            rules.train_members.output.predictions,
            table=w.table,
            job=range(len(jobs_of(w.table))),
        ),
        code=code_of("tabulate_ensembles.py"),
    output:
        reported(multiext(str(OUTPUTS / "{table}"), ".csv", ".md", ".tex"), "{table}"),
        reported(multiext(str(OUTPUTS / "{table}_detection"), ".csv", ".pdf", ".png"), "{table}"),
        reported(multiext(str(OUTPUTS / "{table}_scores"), ".csv", ".pdf", ".png"), "{table}"),
        reported(multiext(str(OUTPUTS / "{table}_reliability"), ".csv", ".pdf", ".png"), "{table}"),
        reported(multiext(str(OUTPUTS / "{table}"), "_summary.csv", "_evidence.csv"), "{table}"),
        record=OUTPUTS / "{table}.json",
    log:
        LOGS / "tabulate/{table}.log",
    benchmark:
        BENCHMARKS / "tabulate/{table}.tsv"
    wildcard_constraints:
        table=ENSEMBLE_TABLES,
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=3000),
    params:
        table=lambda w: settings_of(w.table),
        paper=lambda w: settings_of(w.table, CONFIG.paper),
        names=lambda w: names_in(w.table),
        caption=lambda w: caption_of(w.table),
    script:
        "../../scripts/tabulate_ensembles.py"
