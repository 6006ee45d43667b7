"""The default task: a masked residual CNN that classifies DNA, RNA or protein sequences."""
