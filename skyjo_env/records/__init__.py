"""What has happened in matches: the record of one, the log of many, and the checks on saved games."""
