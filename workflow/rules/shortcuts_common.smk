# The functions behind the rules of the shortcuts.

from ntkvar.config.twins import row_settings, twins_of

TWINS = RESULTS / "twins"


def twin_files(table, twin):
    """Return a twin's results. Cells that the table has too are taken from the table."""
    if twin not in STUDY_JOBS:
        return [str(TWINS / f"{twin}.{suffix}") for suffix in ("csv", "json")]
    return [
        str(
            RESULTS
            / "cells"
            / (table if STUDY_JOBS[table].get(job) == cells else twin)
            / f"{job}.npz"
        )
        for job, cells in STUDY_JOBS[twin].items()
    ]


def compared_tables(wildcards):
    """Return what `write_shortcuts` needs of each table."""
    try:
        pairs = twins_of(CONFIG, wildcards.study)
    except NtkvarError as error:
        raise WorkflowError(str(error)) from None
    return {
        table: {
            "files": [twin_files(table, twin) for twin in pair],
            "rows": [row_settings(CONFIG.experiments[twin]) for twin in pair],
            "paper": row_settings(CONFIG.paper[table]) if table in CONFIG.paper else {},
            "settings": settings_of(pair[0]),
        }
        for table, pair in pairs.items()
    }


def compared_files(wildcards):
    """Return the results of all twins."""
    tables = compared_tables(wildcards).values()
    return [file for table in tables for files in table["files"] for file in files]
