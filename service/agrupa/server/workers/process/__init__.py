"""What runs inside a worker process. The modules one level up run in the serving process."""
