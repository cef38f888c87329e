"""A signature's score, and outcomes over time: Kaplan–Meier, log-rank and Cox."""
