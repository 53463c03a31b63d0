"""What every report shares: the plot style, the page, tables and the held-value flag."""
