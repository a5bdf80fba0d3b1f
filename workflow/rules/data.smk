rule prepare_data:
    """Find, download or embed one split of a data set, check it, and store it in one form."""
    output:
        dataset=update(RESULTS / "data/{dataset}-{split}.{key}.npz"),
    log:
        LOGS / "data/{dataset}-{split}.{key}.log",
    benchmark:
        BENCHMARKS / "data/{dataset}-{split}.{key}.tsv"
    wildcard_constraints:
        dataset=one_of(DATASET_NAMES),
        split="train|test",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=2000, minutes=60),
    params:
        dataset=lambda w, output: PLAN.source(DATASET_NAMES[w.dataset], w.split),
        folders=untracked([CONFIG.run.data_dir, CONFIG.cache]),
    script:
        "../../scripts/prepare_data.py"
