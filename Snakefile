from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/setup.smk"
include: "workflow/rules/experiments.smk"
include: "workflow/rules/outputs.smk"


rule all:
    """Build every experiment of the appendix, and the page that compares them with the paper."""
    default_target: True
    input:
        target_files(EVERYTHING),


rule comparison:
    input:
        target_files(EVERYTHING),


rule setup:
    """Do all that needs a network, for clusters whose compute nodes have none."""
    input:
        setup_files,


onstart:
    start_run()


onsuccess:
    finish_run()


onerror:
    finish_failed_run()
