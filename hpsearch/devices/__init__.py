"""All that differs between the CPU and a GPU is here."""
