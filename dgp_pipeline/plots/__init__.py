"""The panels of the data card. Each draws on Matplotlib axes, from a frame that includes the oracle columns."""
