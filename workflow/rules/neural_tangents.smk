rule install_neural_tangents:
    """Build the environment of neural-tangents in the user's cache, where there is a network."""
    input:
        pins=NEURAL_TANGENTS_PINS,
    output:
        ready=update(NEURAL_TANGENTS_READY),
    log:
        LOGS / "install-neural-tangents.log",
    benchmark:
        BENCHMARKS / "install-neural-tangents.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(minutes=60),
    params:
        cache=untracked(CONFIG.cache),
    script:
        "../../scripts/install_neural_tangents.py"
