"""The dashboard and its summaries. `findings.gather` judges, and `site.write_report` writes."""
