"""Which of a study's designs to use, and what it gains."""
