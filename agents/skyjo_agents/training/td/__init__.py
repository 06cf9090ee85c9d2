"""`--algo td`: a value model, learnt by TD(λ) from self-play."""
