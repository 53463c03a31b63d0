"""What every report shares: the plot style, the page and the held-value flag."""
