"""The console: one page, the pipeline's metrics, its alerts, and its schemas for other consumers. It only reads."""
