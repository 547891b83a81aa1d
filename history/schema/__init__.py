"""The tables and views, and how a database is brought up to date."""
