"""The default task is a masked residual CNN that classifies DNA, RNA or protein sequences."""
