"""One reader for each public benchmark, in the layout in which it is downloaded."""
