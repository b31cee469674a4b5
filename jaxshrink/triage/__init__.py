"""The maintainer's side: reading bug reports, bisecting releases, and batches."""
