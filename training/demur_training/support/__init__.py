"""How far a row lies from the training data. Every score is larger for a stranger row."""
