from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/experiments.smk"
include: "workflow/rules/neural_tangents.smk"
include: "workflow/rules/appendix.smk"


rule all:
    default_target: True
    input:
        rules.comparison.input,


rule setup:
    """Do all that needs a network, for clusters whose compute nodes have none."""
    input:
        setup_files,


onstart:
    start_run()


onsuccess:
    finish_run()
