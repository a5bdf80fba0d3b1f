# A rule for each step of any kind of experiment, such as train_members.

for step in STEPS:

    rule:
        name:
            step.rule
        input:
            data=checked(lambda w: list(PLAN.data_of(job_of(w)).values())),
            earlier=checked(lambda w: PLAN.earlier(job_of(w))),
            environment=lambda w: PLAN.environments([job_of(w)]),
        output:
            listing=RESULTS / "jobs" / step.rule / "{experiment}-{job}.{key}.json",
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
            job=job_of,
            splits=lambda w: list(PLAN.data_of(job_of(w))),
            compute=lambda w: PLAN.compute(job_of(w)),
            options=job_options,
            contents=PLAN.contents,
        script:
            "../../scripts/compute.py"
