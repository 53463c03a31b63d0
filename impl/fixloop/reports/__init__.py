"""What every report shares: the plot style, the page and tables."""
