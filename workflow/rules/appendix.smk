from ntkvar.report.typeset import missing_tex


rule write_appendix:
    """Compare every table with the paper's, gather the claims, and write HTML and LaTeX."""
    input:
        outputs=[file for name in CONFIG.appendix for file in outputs_of(name)],
        published=PUBLISHED,
        code=code_of("write_appendix.py"),
        templates=sorted(PACKAGE.glob("report/templates/appendix.*")),
    output:
        reported(
            [
                OUTPUTS / file
                for file in (
                    *("appendix.html", "appendix.tex", "claims.csv"),
                    *("comparison.csv", "comparison.pdf", "comparison.png"),
                )
            ],
            "comparison",
            caption="comparison.rst",
        ),
    log:
        LOGS / "appendix.log",
    benchmark:
        BENCHMARKS / "appendix.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    params:
        experiments=CONFIG.appendix,
        # These are shown where they have run. As inputs, they would run again for the page.
        on_request={
            name: record.stat().st_mtime_ns
            for name, block in CONFIG.experiments.items()
            if block.on_request and (record := OUTPUTS / f"{name}.json").is_file()
        },
    script:
        "../../scripts/write_appendix.py"


rule typeset_appendix:
    """Run pdflatex. It has its own rule, so that a fault in TeX does not cost the page."""
    input:
        source=OUTPUTS / "appendix.tex",
        outputs=rules.write_appendix.input.outputs,
        code=code_of("typeset_appendix.py"),
    output:
        reported([OUTPUTS / "appendix.pdf"], "comparison", caption="comparison.rst"),
    log:
        LOGS / "typeset.log",
    benchmark:
        BENCHMARKS / "typeset.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        "../../scripts/typeset_appendix.py"


rule comparison:
    input:
        rules.write_appendix.output,
        [] if missing_tex() else rules.typeset_appendix.output,
