"""What is published beside the data for people to read: the data card and the scorecard."""
