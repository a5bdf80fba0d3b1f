"""The comparison with the paper, tables, the page and the PDF. Nothing here imports torch."""
