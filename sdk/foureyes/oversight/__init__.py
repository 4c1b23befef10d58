"""The report on whether people's oversight is real: its figures, its periods and its spreadsheet."""
