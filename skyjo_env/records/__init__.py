"""What has happened in matches: their moves, their replay, and the JSON record of one."""
