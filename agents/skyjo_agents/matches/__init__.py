"""Playing numbered matches between agents, reproducibly. `arena` turns the matches into results."""
