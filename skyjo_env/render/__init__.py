"""Pictures of a table. Each is made from a `View`, so it cannot show what its player does not know."""
