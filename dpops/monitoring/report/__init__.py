"""The report that `dpops report` writes: an annex to a data protection impact assessment."""
