"""Pictures of runs and studies: `Run.plot()` and report.html."""
