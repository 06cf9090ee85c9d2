"""Playing a numbered series of matches between entrants, reproducibly. `arena` turns the matches into results."""
