# A first real run on a laptop. These are the defaults of settings.py, so nothing is replaced.
{}
