# The rules that may need a network.


rule prepare_data:
    """Find, download or embed one split of a data set, check it, and store it in one form."""
    output:
        dataset=RESULTS / "data/{dataset}-{split}.{key}.npz",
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
        prepare=lambda w: {"call": PLAN.preparation(DATASET_NAMES[w.dataset], w.split)},
        contents=PLAN.contents,
    script:
        "../../scripts/prepare_data.py"


rule install_neural_tangents:
    """Build the environment of neural-tangents in the user's cache."""
    output:
        ready=RESULTS / "neural-tangents.{key}.txt",
    log:
        LOGS / "neural-tangents.{key}.log",
    benchmark:
        BENCHMARKS / "neural-tangents.{key}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(minutes=60),
    params:
        cache=CONFIG.cache,
    script:
        "../../scripts/install_neural_tangents.py"
