"""The parts that the stages and commands are made of. None imports Prefect or DVC."""
