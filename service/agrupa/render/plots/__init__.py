"""The drawing of each plot. Imported on first use, since Matplotlib is slow to load."""
