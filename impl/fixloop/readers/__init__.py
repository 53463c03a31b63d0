"""Users' tables and text, as people really save them."""
