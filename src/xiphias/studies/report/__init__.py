"""The text, figures and files of a study's report."""
