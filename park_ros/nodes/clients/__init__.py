"""Nodes that a command or a test spins step by step: a generic client, a bag player and a recorder."""
