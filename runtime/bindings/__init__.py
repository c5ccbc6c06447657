"""What lets ops take other frameworks' arrays. Each is imported only when its arrays appear."""
