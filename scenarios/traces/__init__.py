"""From what a simulator recorded to a trace, and from a trace to verdicts."""
