"""What a recording says about the planner."""
