"""The types of scenario files, and their parser."""
