"""`reelseek study`: arms x seeds, from the file that describes them to the tables and plots."""
