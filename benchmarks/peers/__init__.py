"""What a competent user would write without hpsearch. Each runs in a fresh interpreter, and prints JSON."""
