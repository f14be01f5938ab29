"""Run folders, checkpoints, dataset files and detector files: one writer for each format."""
