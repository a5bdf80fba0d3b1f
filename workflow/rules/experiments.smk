# A rule for each step of any kind, and one for each form of report.

for step in STEPS:

    rule:
        name:
            step.rule
        input:
            ancient(job_inputs),
        output:
            # `update` leaves the file in place for any other run that has made it meanwhile.
            update(RESULTS / "jobs" / step.rule / "{experiment}-{job}.{key}.npz"),
        log:
            LOGS / step.rule / "{experiment}-{job}.{key}.log",
        benchmark:
            BENCHMARKS / step.rule / "{experiment}-{job}.{key}.tsv"
        conda:
            ENVIRONMENT
        threads: CONFIG.run.threads if step.gpu else 1
        resources:
            **job_needs(step),
        params:
            compute=lambda wildcards, output: PLAN.compute(job_of(wildcards)),
            work=work_of,
        script:
            "../../scripts/compute.py"


for report_rule, names in REPORT_RULES.items():

    rule:
        name:
            report_rule
        input:
            results=checked(lambda w: PLAN.results(w.experiment)),
            data=ancient(checked(lambda w: data_of(w.experiment))),
            request=checked(lambda w: PLAN.request_file(w.experiment)),
        output:
            reported(shown_files(names[0]), "{experiment}"),
            record=OUTPUTS / "{experiment}.json",
            provenance=OUTPUTS / "{experiment}.provenance.json",
        log:
            LOGS / "report/{experiment}.log",
        benchmark:
            BENCHMARKS / "report/{experiment}.tsv"
        wildcard_constraints:
            experiment=one_of(names),
        localrule: True
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            **needs(mem_mb=3000),
        params:
            run=finished_of,
            origin=origin_of,
            caption=lambda w: caption_of(w.experiment),
        script:
            "../../scripts/report.py"


for experiment in [*CONFIG.experiments, *CONFIG.skipped]:

    rule:
        name:
            experiment
        input:
            lambda wildcards, name=experiment: outputs_of(name),
