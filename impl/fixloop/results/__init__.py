"""`Run` and `Results` as users hold them: records that also plot, report and save themselves."""
