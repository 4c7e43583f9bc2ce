"""Facts about the IR. Each analysis takes functions in normal form and changes nothing."""
