"""Results to pictures, and to the report. Imported on first use, since Matplotlib is slow to load."""
