"""`--algo ppo`: a policy, learnt by masked PPO."""
