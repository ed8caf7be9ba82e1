# A first real run on a laptop. These are the defaults of the schema, so nothing is replaced.
{}
