rule prepare_data:
    """Find, download or embed one split of a data set, check it, and store it in one form."""
    input:
        raw=raw_files,
        code=code_of("prepare_data.py"),
    output:
        dataset=RESULTS / "data/{dataset}-{split}.npz",
    log:
        LOGS / "data/{dataset}-{split}.log",
    benchmark:
        BENCHMARKS / "data/{dataset}-{split}.tsv"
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
        dataset=dataset_of,
        stamp=stamp_of_other_files,
        folders=untracked([CONFIG.run.data_dir, CONFIG.cache]),
    script:
        "../../scripts/prepare_data.py"
