"""The views that the status page, the report and the notebook share."""
