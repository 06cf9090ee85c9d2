"""The three trainers, and what they share: settings, the run's folder, logs and the loop around them."""
