"""What any part needs from the machine: files, locks, hashes, caches, logs and workers."""
