"""What is done with an evaluator: expectimax, rollouts and control variates.

Each function takes many states at once. A compiled stage lists their afterstates, the evaluator values those, and
another stage reduces the values. Nothing here knows a network.
"""
