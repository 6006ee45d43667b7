"""A task's step is shared among several devices. Only rank 0, the leader, has a state that matters.

The others are helpers. Each is given the weights, computes its share, and returns the sums. So any number of
them gives the same answer, and whatever a helper cannot do, the leader does alone.
"""
