include: "shortcuts_common.smk"


use rule tabulate_ensembles as tabulate_twin with:
    output:
        TWINS / "{table}.csv",
        record=TWINS / "{table}.json",


rule compare_shortcuts:
    """Measure what larger steps and bfloat16 do to each cell, on the same members."""
    input:
        results=compared_files,
        published=PUBLISHED,
        code=code_of("compare_shortcuts.py"),
    output:
        reported([OUTPUTS / "{study}.csv"], "{study}"),
        record=OUTPUTS / "{study}.json",
    log:
        LOGS / "report/{study}.log",
    benchmark:
        BENCHMARKS / "report/{study}.tsv"
    wildcard_constraints:
        study=one_of(CONFIG.of_kind("shortcuts")),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    params:
        study=lambda w: settings_of(w.study),
        tables=compared_tables,
        caption=lambda w: caption_of(w.study),
    script:
        "../../scripts/compare_shortcuts.py"
