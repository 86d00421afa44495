"""Worker processes, admission and cancellation. Nothing here knows about clustering."""
