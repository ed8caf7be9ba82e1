"""Plans, executes and reproduces stages through DVC."""
