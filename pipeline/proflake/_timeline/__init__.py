"""What every trace shares, whatever its format: events as columns, their nesting, activities, steps and rows."""
