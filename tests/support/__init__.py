"""What the tests share: operands in every layout, references, and the routes to reach."""
