"""`--algo td`: a value model, trained by TD(λ) on self-play games."""
